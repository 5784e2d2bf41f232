#include "exporters/formats/folded.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "analysis/info.hpp"
#include "base/interner.hpp"
#include "exporters/formats/common/labels.hpp"
#include "exporters/output/output_buffer.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/model/sampling.hpp"

namespace opscope::exporters {
namespace folded {
namespace {

// The format has no escapes. A semicolon ends a frame, and flamegraph.pl takes a number after a frame's last space for
// a second count.
std::string frame_text(std::string_view name) {
  std::string text = printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  text.erase(text.find_last_not_of(' ') + 1);
  text.erase(0, text.find_first_not_of(' '));
  const size_t before_number = text.find_last_not_of("0123456789.");
  if (before_number != std::string::npos && text[before_number] == ' ') text[before_number] = '_';
  return text.empty() ? "(unnamed)" : text;
}

// Every distinct stack, with its self time.
class StackTree {
 public:
  using Id = uint32_t;
  static constexpr Id kRoot = 0;

  uint32_t label_of(std::string_view name) { return labels_.intern(frame_text(name)); }

  Id child(Id parent, uint32_t label) {
    const auto [entry, is_new] = ids_.try_emplace(uint64_t{parent} << 32 | label, static_cast<Id>(nodes_.size()));
    if (is_new) nodes_.push_back({parent, label, 0});
    return entry->second;
  }

  // The labels that lead from `ancestor` down to `node`.
  std::vector<uint32_t> path(Id ancestor, Id node) const {
    std::vector<uint32_t> labels;
    for (; node != ancestor && node != kRoot; node = nodes_[node].parent) labels.push_back(nodes_[node].label);
    std::reverse(labels.begin(), labels.end());
    return labels;
  }

  void add_time(Id node, uint64_t ns) { nodes_[node].self_ns += ns; }

  void write(OutputBuffer& out) const {
    for (Id node = 1; node < nodes_.size(); ++node) {
      if (nodes_[node].self_ns == 0) continue;
      const char* separator = "";
      for (const uint32_t label : path(kRoot, node)) {
        out.put(std::exchange(separator, ";"));
        out.put(labels_[label]);
      }
      out.put(fmt::format(" {}\n", nodes_[node].self_ns));
    }
  }

 private:
  struct Node {
    Id parent;
    uint32_t label;
    uint64_t self_ns;
  };

  Interner labels_;
  std::vector<Node> nodes_{Node{}};
  std::unordered_map<uint64_t, Id> ids_;
};

// A process's threads share one root. Each other track has its own, so that host and device time never add up.
class Folder final : public trace::Consumer {
 public:
  explicit Folder(const trace::Trace& trace) : trace_(trace) {}

  void process(const trace::Process& process) override {
    if (trace_.processes().size() > 1) {
      const std::string label =
          process_label(trace_, process) + (process.rank ? "" : fmt::format(" ({})", process.pid));
      root_ = tree_.child(StackTree::kRoot, tree_.label_of(label));
    }
    names_.clear();
    frames_.clear();
    launches_.clear();
  }

  void track(const trace::Track& track) override {
    stacks_.resize(std::max<size_t>(stacks_.size(), track.index + 1));
    const bool is_thread = track.kind == trace::Track::Kind::kThread;
    const auto root = is_thread ? root_ : tree_.child(root_, tree_.label_of(fmt::format("[{}]", track.name)));
    stacks_[track.index] = {{root, &trace::kNoDetails, 0}};
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t /*begin_ns*/,
             const trace::Details& details) override {
    std::vector<Open>& stack = stacks_[track.index];
    StackTree::Id node = stack.back().node;
    if (const auto launcher = launches_.extract(details.launch != nullptr ? details.launch->id : 0)) {
      node = stack.front().node;
      for (const uint32_t label : tree_.path(root_, launcher.mapped())) node = tree_.child(node, label);
    } else if (details.stack != stack.back().details->stack || details.module != stack.back().details->module) {
      node = enter_context(node, *stack.back().details, details);
    }
    stack.push_back({tree_.child(node, label_of(name)), &details, 0});
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    std::vector<Open>& stack = stacks_[track.index];
    const auto duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
    tree_.add_time(stack.back().node, duration_ns - stack.back().children_ns);
    stack.pop_back();
    stack.back().children_ns += duration_ns;
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    launches_[launch.id] = stacks_[track.index].back().node;
  }

  void totals(const trace::Totals& totals) override {
    tree_.add_time(tree_.child(root_, label_of(totals.name)), totals.self_ns);
  }

  const StackTree& tree() const { return tree_; }

 private:
  struct Open {
    StackTree::Id node;
    const trace::Details* details;
    uint64_t children_ns;
  };

  uint32_t label_of(const trace::Name& name) {
    return names_.get(name, [&] { return tree_.label_of(name.text); });
  }

  // Python's frames if they are known, or else the modules. Outermost first.
  std::vector<uint32_t> context_of(const trace::Details& details) {
    std::vector<uint32_t> labels;
    for (const trace::Frame* frame = details.stack; frame != nullptr; frame = frame->caller) {
      const auto [entry, is_new] = frames_.try_emplace(frame);
      if (is_new) entry->second = tree_.label_of(fmt::format("{} ({}:{})", frame->function, frame->file, frame->line));
      labels.push_back(entry->second);
    }
    std::reverse(labels.begin(), labels.end());
    for (std::string_view path = labels.empty() ? details.module : ""; !path.empty();) {
      const size_t size = std::min(path.find('.'), path.size());
      labels.push_back(tree_.label_of(path.substr(0, size)));
      path.remove_prefix(std::min(size + 1, path.size()));
    }
    return labels;
  }

  // Adds the frames that the span around it has not shown already.
  StackTree::Id enter_context(StackTree::Id node, const trace::Details& outer, const trace::Details& inner) {
    const std::vector<uint32_t> shown = context_of(outer);
    const std::vector<uint32_t> labels = context_of(inner);
    auto label = std::mismatch(labels.begin(), labels.end(), shown.begin(), shown.end()).first;
    for (; label != labels.end(); ++label) node = tree_.child(node, *label);
    return node;
  }

  const trace::Trace& trace_;
  StackTree tree_;
  StackTree::Id root_ = StackTree::kRoot;  // Of the process.
  trace::NameCache<uint32_t> names_;
  std::unordered_map<const trace::Frame*, uint32_t> frames_;
  std::unordered_map<uint64_t, StackTree::Id> launches_;  // Whose work is yet to come.
  std::vector<std::vector<Open>> stacks_;                 // By track index. Each starts with the track's root.
};

}  // namespace
}  // namespace folded

std::vector<trace::FileInfo> write_folded(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  folded::Folder folder(trace);
  auto file_infos = trace.read(folder, progress);
  trace::require_self_time(file_infos, "a flame graph");
  OutputBuffer buffer(out);
  folder.tree().write(buffer);
  // The format has no comments, but a stack without weight draws nothing.
  const trace::FileInfo all = analysis::combine(file_infos);
  if (all.dropped.total() > 0) {
    buffer.put(fmt::format("[opscope: {}: {}] 0\n", kLossName, count_of(all.dropped.total(), "span")));
  }
  for (const auto& [key, count] : all.limit_hits)
    buffer.put(fmt::format("[opscope: limit hit: {}: {}] 0\n", printable(key), count));
  if (!all.complete) buffer.put("[opscope: the trace is incomplete] 0\n");
  buffer.flush();
  return file_infos;
}

}  // namespace opscope::exporters
