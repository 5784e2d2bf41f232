#include "analysis/report/flame_graph.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "analysis/activity.hpp"
#include "analysis/samples/python_spans.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxFlameNodes = 50'000;
constexpr size_t kMaxFlameLaunches = 4'000'000;
constexpr size_t kMaxFlameDepth = 48;
constexpr size_t kMaxFlameNameBytes = 200;
// Stands for every name that is first seen when the tree is full. No node has this label.
constexpr CallTree::Label kUnusedLabel = std::numeric_limits<CallTree::Label>::max();

}  // namespace

LabelledTree::LabelledTree() : tree(kMaxFlameNodes) {}

CallTree::Label LabelledTree::label_of(std::string_view name, std::optional<trace::Category> category) {
  key_.assign(1, category ? static_cast<char>(*category) : 'm').append(name.substr(0, kMaxFlameNameBytes));
  if (const auto found = label_ids_.find(key_); found != label_ids_.end()) return found->second;
  if (tree.is_full()) return kUnusedLabel;
  labels_.emplace_back(shortened(name, kMaxFlameNameBytes), category);
  return label_ids_[key_] = static_cast<CallTree::Label>(labels_.size() - 1);
}

// A parent is at least as large as any of its children and comes before them, so the largest nodes still form a tree.
FlameGraph LabelledTree::to_graph(size_t max_nodes) const {
  using Times = CallTree::Times;
  const std::vector<Times> totals = tree.total_times();
  const auto size_of = [&](uint32_t node) {
    const auto share = [&](uint64_t Times::*time) {
      return static_cast<double>(totals[node].*time) / static_cast<double>(std::max<uint64_t>(totals[0].*time, 1));
    };
    return std::max(share(&Times::ns), share(&Times::device_ns));
  };
  std::vector<uint32_t> kept(tree.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::stable_sort(kept.begin(), kept.end(), [&](uint32_t a, uint32_t b) { return size_of(a) > size_of(b); });
  kept.resize(std::min(kept.size(), max_nodes));
  std::sort(kept.begin(), kept.end());

  FlameGraph graph{{}, tree.has_overflowed() || kept.size() < tree.size()};
  std::vector<uint32_t> new_index(tree.size());
  for (const uint32_t id : kept) {
    new_index[id] = static_cast<uint32_t>(graph.nodes.size());
    FlameNode node{new_index[tree[id].parent], "all", std::nullopt, tree[id].calls, totals[id].ns,
                   totals[id].device_ns};
    if (id != CallTree::kRoot) std::tie(node.name, node.category) = labels_[tree[id].label];
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

FlameGraph flame_of_samples(const trace::Samples& samples, size_t max_nodes) {
  if (!samples.has_stacks()) return {};
  const std::vector<uint64_t> times_ns = busy_times_by_stack(samples);
  LabelledTree functions;
  std::vector<CallTree::NodeId> nodes{CallTree::kRoot};
  for (trace::StackId frame = 1; frame < samples.frames.size(); ++frame) {
    const auto label =
        functions.label_of(describe(definition_of(samples.function_of(frame))), trace::Category::kPython);
    nodes.push_back(functions.tree.child(nodes[samples.frames[frame].caller], label));
    functions.tree.add_self_time(nodes.back(), {times_ns[frame]});
  }
  return functions.to_graph(max_nodes);
}

CallTree::NodeId FlameBuilder::module_node(std::string_view path) {
  if (last_module_node_ && path == last_module_path_) return *last_module_node_;
  last_module_path_ = path;
  has_modules_ |= !path.empty();
  if (path.empty()) path = "(no module)";
  CallTree::NodeId node = CallTree::kRoot;
  for (size_t depth = 1; !path.empty(); ++depth) {
    const std::string_view part = depth < kMaxFlameDepth ? path.substr(0, path.find('.')) : path;
    node = by_module_.tree.child(node, by_module_.label_of(part, std::nullopt));
    path.remove_prefix(std::min(path.size(), part.size() + 1));
  }
  last_module_node_ = node;
  return node;
}

void FlameBuilder::begin(const trace::Track& track, const trace::Name& name, int64_t /*begin_ns*/,
                         const trace::Details& details) {
  auto& entry = stack_.begin(track, stack_.top(track).data);
  if (trace::is_device_work(name.category)) add_device_work(name, details);
  if (track.kind != trace::Track::Kind::kThread) return;
  Nodes& nodes = entry.data;
  if (entry.depth < kMaxFlameDepth) {
    // Each step's span has a name of its own, and all of them should share one node.
    const CallTree::Label label = call_labels_.get(name, [&] {
      return by_call_.label_of(is_step_span(name) ? std::string_view("ProfilerStep") : name.text, name.category);
    });
    const CallTree::NodeId parent = std::exchange(nodes.call, by_call_.tree.child(nodes.call, label));
    if (nodes.call != parent) by_call_.tree.add_call(nodes.call);
  } else {
    has_too_deep_calls_ = true;
  }
  const bool enters_module = !details.module.empty() && details.module != nodes.module_path;
  if (name.category == trace::Category::kOperator && (nodes.module == CallTree::kRoot || enters_module)) {
    const CallTree::NodeId module = module_node(details.module);
    const auto label = operator_labels_.get(name, [&] { return by_module_.label_of(name.text, name.category); });
    nodes.module_path = details.module;
    nodes.module = by_module_.tree.child(module, label);
    by_module_.tree.add_call(nodes.module);
  }
}

// Host time is the time of threads alone. In the graph by module, it is only the time inside operators.
void FlameBuilder::end(const trace::Track& track, const trace::Span& span) {
  const auto& entry = stack_.end(track, span);
  const uint64_t host_ns = track.kind == trace::Track::Kind::kThread ? entry.self_ns : 0;
  by_call_.tree.add_self_time(entry.data.call, {host_ns, entry.self_device_ns});
  by_module_.tree.add_self_time(entry.data.module,
                                {entry.data.module != CallTree::kRoot ? host_ns : 0, entry.self_device_ns});
}

void FlameBuilder::launch(const trace::Track& track, const trace::Launch& launch) {
  const Nodes& nodes = stack_.launch(track, launch).data;
  if (launchers_.size() < kMaxFlameLaunches) {
    launchers_.add(launch, {nodes.call, nodes.module});
  } else {
    lacks_kernels_ = true;
  }
}

// The launcher has had the work's time as its own so far. Now the time moves to a child with the work's name.
void FlameBuilder::add_device_work(const trace::Name& name, const trace::Details& details) {
  const auto launcher = launchers_.find(details);
  if (!launcher) return;
  const auto ns = static_cast<uint64_t>(details.launch->device_ns);
  const auto move_in = [&](LabelledTree& graph, CallTree::NodeId parent, trace::NameCache<CallTree::Label>& labels) {
    const auto node =
        graph.tree.child(parent, labels.get(name, [&] { return graph.label_of(name.text, name.category); }));
    if (node == parent) return;
    graph.tree.add_self_time(parent, {0, -ns});
    graph.tree.add_self_time(node, {0, ns});
    graph.tree.add_call(node);
  };
  move_in(by_call_, launcher->first, call_labels_);
  move_in(by_module_, launcher->second, operator_labels_);
}

FlameGraph FlameBuilder::take_by_call(size_t max_nodes) {
  FlameGraph graph = by_call_.to_graph(max_nodes);
  graph.is_pruned |= has_too_deep_calls_ || lacks_kernels_;
  return graph;
}

}  // namespace opscope::analysis
