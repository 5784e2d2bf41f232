#include "analysis/report/flame_graph.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/activity.hpp"
#include "analysis/wording.hpp"
#include "base/file.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxFlameNodes = 50'000;
constexpr size_t kMaxFlameDepth = 48;
constexpr size_t kMaxFlameNameBytes = 200;

}  // namespace

uint32_t FlameTree::child(uint32_t parent, std::string_view name, std::optional<trace::Category> category) {
  key_.assign(bytes_of(parent)).append(1, category ? static_cast<char>(*category) : 'm');
  key_.append(name.substr(0, kMaxFlameNameBytes));
  if (const auto found = children_.find(key_); found != children_.end()) return found->second;
  if (graph_.nodes.size() == kMaxFlameNodes) {
    note_pruned();
    return parent;
  }
  graph_.nodes.push_back({parent, shortened(name, kMaxFlameNameBytes), category});
  return children_[key_] = static_cast<uint32_t>(graph_.nodes.size() - 1);
}

// A parent is as large as any child and comes before it, so the largest nodes form a tree.
FlameGraph FlameTree::take(size_t max_nodes) {
  std::vector<FlameNode>& nodes = graph_.nodes;
  for (size_t at = nodes.size() - 1; at > 0; --at) {
    nodes[nodes[at].parent].host_ns += nodes[at].host_ns;
    nodes[nodes[at].parent].device_ns += nodes[at].device_ns;
  }
  const auto size_of = [&](uint32_t node) {
    const auto share = [&](uint64_t FlameNode::*time) {
      return static_cast<double>(nodes[node].*time) / static_cast<double>(std::max<uint64_t>(nodes[0].*time, 1));
    };
    return std::max(share(&FlameNode::host_ns), share(&FlameNode::device_ns));
  };
  std::vector<uint32_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) { return size_of(a) > size_of(b); });
  order.resize(std::min(order.size(), max_nodes));
  std::sort(order.begin(), order.end());

  FlameGraph kept{{}, graph_.is_pruned || order.size() < nodes.size()};
  std::vector<uint32_t> place(nodes.size());
  for (const uint32_t node : order) {
    place[node] = static_cast<uint32_t>(kept.nodes.size());
    kept.nodes.push_back(std::move(nodes[node]));
    kept.nodes.back().parent = place[kept.nodes.back().parent];
  }
  return kept;
}

void FlameBuilder::track(const trace::Track& track) {
  stacks_.resize(std::max<size_t>(stacks_.size(), track.index + 1));
  stacks_[track.index].resize(1);
}

uint32_t FlameBuilder::module_node(std::string_view path) {
  if (path.empty()) return by_module_.child(0, "(no module)", std::nullopt);
  has_modules_ = true;
  uint32_t node = 0;
  for (size_t depth = 1; !path.empty(); ++depth) {
    const std::string_view part = depth < kMaxFlameDepth ? path.substr(0, path.find('.')) : path;
    node = by_module_.child(node, part, std::nullopt);
    path.remove_prefix(std::min(path.size(), part.size() + 1));
  }
  return node;
}

void FlameBuilder::begin(const trace::Track& track, const trace::Name& name, int64_t /*begin_ns*/,
                         const trace::Details& details) {
  if (track.kind != trace::Track::Kind::kThread) return;
  std::vector<Open>& stack = stacks_[track.index];
  Open open = stack.back();
  open.children_ns = 0;
  if (stack.size() <= kMaxFlameDepth) {
    open.call =
        by_call_.child(open.call, is_step_span(name) ? std::string_view("ProfilerStep") : name.text, name.category);
    if (open.call != stack.back().call) ++by_call_[open.call].count;
  } else {
    by_call_.note_pruned();
  }
  const bool enters_module = !details.module.empty() && details.module != open.module_path;
  if (name.category == trace::Category::kOperator && (open.module == 0 || enters_module)) {
    open.module_path = details.module;
    open.module = by_module_.child(module_node(details.module), name.text, name.category);
    ++by_module_[open.module].count;
  }
  stack.push_back(open);
}

void FlameBuilder::end(const trace::Track& track, const trace::Span& span) {
  if (track.kind != trace::Track::Kind::kThread) return;
  std::vector<Open>& stack = stacks_[track.index];
  const Open open = stack.back();
  stack.pop_back();
  const auto duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
  stack.back().children_ns += duration_ns;
  by_call_[open.call].host_ns += duration_ns - open.children_ns;
  if (open.module != 0) by_module_[open.module].host_ns += duration_ns - open.children_ns;
}

void FlameBuilder::launch(const trace::Track& track, const trace::Launch& launch) {
  const Open& open = stacks_[track.index].back();
  by_call_[open.call].device_ns += static_cast<uint64_t>(launch.device_ns);
  by_module_[open.module].device_ns += static_cast<uint64_t>(launch.device_ns);
}

}  // namespace opscope::analysis
