#include "analysis/graph/path_log.hpp"

#include <cmath>

namespace opscope::analysis {

PathLog::PathLog(std::vector<size_t> processes, std::vector<trace::Window> run_windows)
    : processes_(std::move(processes)), run_windows_(std::move(run_windows)), nodes_(processes_.size()) {}

void PathLog::forget_before(size_t process, uint64_t index) {
  Nodes& own = nodes_[process];
  if (index <= own.first) return;
  own.nodes.erase(own.nodes.begin(), own.nodes.begin() + static_cast<ptrdiff_t>(index - own.first));
  own.first = index;
}

// The position is found by adding up lengths, and not from the nodes' times, because the clocks of ranks differ.
void PathLog::walk(const Moment& from, std::span<const Stretch> stretches) {
  double end_ns = from.replayed_ns;
  for (NodeId id = from.node; !stretches.empty();) {
    Nodes& own = nodes_[id.process];
    const bool is_known = id.index != NodeId::kNone && id.index >= own.first;
    const PathNode node =
        is_known ? own.nodes[id.index - own.first] : PathNode{id, INFINITY, 0, 0, 0, PathPart::kUnknown};
    const double begin_ns = end_ns - node.replayed_length_ns;
    for (; !stretches.empty(); stretches = stretches.first(stretches.size() - 1)) {
      const Stretch& stretch = stretches.back();
      const double until_ns = std::min(end_ns, stretch.end_ns);
      if (const double ns = until_ns - std::max(begin_ns, stretch.begin_ns); ns > 0) {
        const size_t slot = node.place * kPathParts + static_cast<size_t>(node.part);
        if (slot >= own.ns.size()) own.ns.resize(slot + 1);
        own.ns[slot] += ns;
        if (!run_windows_.empty()) add_run(processes_[id.process], node, end_ns - until_ns, ns);
      }
      if (begin_ns > stretch.begin_ns) break;
    }
    end_ns = begin_ns;
    id = node.before;
  }
}

void PathLog::add_run(size_t process, const PathNode& node, double skipped_ns, double ns) {
  if (node.part == PathPart::kUnknown) return;
  const int64_t end_ns = node.measured_end_ns - std::llround(skipped_ns);
  const PathRun run{process, node.track, end_ns - std::llround(ns), end_ns};
  const auto touches = [&](const trace::Window& window) {
    return run.begin_ns < window.to_ns && end_ns > window.from_ns;
  };
  if (std::ranges::none_of(run_windows_, touches)) return;
  std::vector<PathRun>& runs = totals_.runs;
  if (!runs.empty() && runs.back().process == process && runs.back().track == run.track &&
      std::abs(runs.back().begin_ns - end_ns) <= 1) {
    runs.back().begin_ns = run.begin_ns;
  } else if (runs.size() < PathTotals::kMaxRuns) {
    runs.push_back(run);
  } else {
    totals_.lacks_runs = true;
  }
}

PathTotals PathLog::finish() {
  for (size_t process = 0; process < nodes_.size(); ++process) {
    const std::vector<double>& ns = nodes_[process].ns;
    for (size_t slot = 0; slot < ns.size(); ++slot) {
      if (ns[slot] > 0) totals_.ns[{process, slot / kPathParts, static_cast<PathPart>(slot % kPathParts)}] = ns[slot];
    }
  }
  return std::move(totals_);
}

}  // namespace opscope::analysis
