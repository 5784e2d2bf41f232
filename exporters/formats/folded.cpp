#include "exporters/formats/folded.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "analysis/call_tree.hpp"
#include "analysis/info.hpp"
#include "analysis/samples/python_spans.hpp"
#include "base/interner.hpp"
#include "exporters/formats/common/labels.hpp"
#include "exporters/output/output_buffer.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/model/sampling.hpp"
#include "trace/stack/launchers.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::exporters {
namespace folded {
namespace {

using analysis::CallTree;

// Makes a name safe for the format, which has no escapes. A semicolon would end the frame, and flamegraph.pl would read
// a number after the frame's last space as a second count.
std::string frame_text(std::string_view name) {
  std::string text = printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  text.erase(text.find_last_not_of(' ') + 1);
  text.erase(0, text.find_first_not_of(' '));
  const size_t before_number = text.find_last_not_of("0123456789.");
  if (before_number != std::string::npos && text[before_number] == ' ') text[before_number] = '_';
  return text.empty() ? "(unnamed)" : text;
}

// All threads of a process share one root. Every other track has a root of its own, so that host time and device time
// are never added together. Under its track's root, device work gets the call stack that launched it.
class StackCollector final : public trace::Consumer {
 public:
  explicit StackCollector(const trace::Trace& trace) : trace_(trace) {}

  void process(const trace::Process& process) override {
    root_ = root_of(process);
    names_.clear();
    frames_.clear();
    launchers_.clear();
  }

  void track(const trace::Track& track) override {
    const bool is_thread = track.kind == trace::Track::Kind::kThread;
    const auto root = is_thread ? root_ : tree_.child(root_, label_of_text(fmt::format("[{}]", track.name)));
    stack_.add_track(track, {root, &trace::kNoDetails});
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t /*begin_ns*/,
             const trace::Details& details) override {
    const SpanData& parent = stack_.top(track).data;
    CallTree::NodeId node = parent.node;
    if (const auto launcher = launchers_.find(details)) {
      node = stack_.root(track).data.node;
      for (const uint32_t label : tree_.path(root_, *launcher)) node = tree_.child(node, label);
    } else if (details.stack != parent.details->stack || details.module != parent.details->module) {
      node = enter_context(node, *parent.details, details);
    }
    stack_.begin(track, {tree_.child(node, label_of(name)), &details});
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    const auto& entry = stack_.end(track, span);
    tree_.add_self_time(entry.data.node, {entry.self_ns});
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    launchers_.add(launch, stack_.launch(track, launch).data.node);
  }

  void totals(const trace::Totals& totals) override {
    tree_.add_self_time(tree_.child(root_, label_of(totals.name)), {totals.self_ns});
  }

  // Samples cover the same time as the spans, so they get a root of their own too.
  void add_samples(const trace::Process& process, const trace::Samples& samples) {
    if (!samples.has_stacks()) return;
    std::vector<CallTree::NodeId> nodes{tree_.child(root_of(process), label_of_text("[Python samples, estimated]"))};
    const std::vector<uint64_t> times_ns = analysis::busy_times_by_stack(samples);
    for (trace::StackId id = 1; id < samples.frames.size(); ++id) {
      const trace::Function& function = samples.function_of(id);
      const std::string text = fmt::format("{} ({}:{})", function.full_name(), function.file, samples.frames[id].line);
      nodes.push_back(tree_.child(nodes[samples.frames[id].caller], label_of_text(text)));
      tree_.add_self_time(nodes.back(), {times_ns[id]});
    }
  }

  void write(OutputBuffer& out) const {
    for (CallTree::NodeId node = 1; node < tree_.size(); ++node) {
      if (tree_[node].self.ns == 0) continue;
      const char* separator = "";
      for (const uint32_t label : tree_.path(CallTree::kRoot, node)) {
        out.put(std::exchange(separator, ";"));
        out.put(labels_[label]);
      }
      out.put(fmt::format(" {}\n", tree_[node].self.ns));
    }
  }

 private:
  struct SpanData {
    CallTree::NodeId node;
    const trace::Details* details;
  };

  CallTree::NodeId root_of(const trace::Process& process) {
    if (trace_.processes().size() == 1) return CallTree::kRoot;
    const std::string label = process_label(trace_, process) + (process.rank ? "" : fmt::format(" ({})", process.pid));
    return tree_.child(CallTree::kRoot, label_of_text(label));
  }

  uint32_t label_of_text(std::string_view text) { return labels_.intern(frame_text(text)); }

  uint32_t label_of(const trace::Name& name) {
    return names_.get(name, [&] { return label_of_text(name.text); });
  }

  // Returns the labels of a span's Python frames, outermost first. Without a Python stack, returns its modules.
  std::vector<uint32_t> context_of(const trace::Details& details) {
    std::vector<uint32_t> labels;
    for (const trace::Frame* frame = details.stack; frame != nullptr; frame = frame->caller) {
      const auto [entry, is_new] = frames_.try_emplace(frame);
      if (is_new) entry->second = label_of_text(fmt::format("{} ({}:{})", frame->function, frame->file, frame->line));
      labels.push_back(entry->second);
    }
    std::reverse(labels.begin(), labels.end());
    for (std::string_view path = labels.empty() ? details.module : ""; !path.empty();) {
      const size_t size = std::min(path.find('.'), path.size());
      labels.push_back(label_of_text(path.substr(0, size)));
      path.remove_prefix(std::min(size + 1, path.size()));
    }
    return labels;
  }

  // Descends from `node` through the frames that the inner span has and the outer span has not already added.
  CallTree::NodeId enter_context(CallTree::NodeId node, const trace::Details& outer, const trace::Details& inner) {
    const std::vector<uint32_t> shown = context_of(outer);
    const std::vector<uint32_t> labels = context_of(inner);
    auto label = std::mismatch(labels.begin(), labels.end(), shown.begin(), shown.end()).first;
    for (; label != labels.end(); ++label) node = tree_.child(node, *label);
    return node;
  }

  const trace::Trace& trace_;
  CallTree tree_;
  Interner labels_;
  CallTree::NodeId root_ = CallTree::kRoot;  // The root of the current process.
  trace::NameCache<uint32_t> names_;
  std::unordered_map<const trace::Frame*, uint32_t> frames_;
  trace::Launchers<CallTree::NodeId> launchers_;
  trace::SpanStack<SpanData> stack_;
};

}  // namespace
}  // namespace folded

std::vector<trace::FileInfo> write_folded(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  folded::StackCollector stacks(trace);
  auto file_infos = trace.read(stacks, progress);
  trace::require_self_time(file_infos, "a flame graph");
  for (size_t index = 0; index < file_infos.size(); ++index) {
    if (trace.has_sampler(index)) stacks.add_samples(trace.processes()[index], trace.read_samples(index));
  }
  OutputBuffer buffer(out);
  stacks.write(buffer);
  // The format has no comments, so each warning is written as a stack with a count of 0, which draws nothing.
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
