#include "analysis/graph/path_log.hpp"

#include <cmath>

namespace opscope::analysis {
namespace {

constexpr double kRankSlackNs = 1e8;  // Between ranks.

}  // namespace

PathLog::PathLog(std::vector<size_t> processes, std::vector<trace::Window> run_windows)
    : processes_(std::move(processes)), run_windows_(std::move(run_windows)), nodes_(processes_.size()) {}

void PathLog::make_room(Nodes& own) {
  if (own.ring.size() == kMaxNodes) return static_cast<void>(++own.first);
  std::vector<PathNode> larger(std::max<size_t>(2 * own.ring.size(), 1024));
  for (uint64_t index = own.first; index < own.next; ++index) larger[index & (larger.size() - 1)] = own[index];
  own.ring = std::move(larger);
}

// The position is found by adding up lengths, and not from the nodes' times, because the clocks of ranks differ.
void PathLog::walk(const Moment& from, std::span<const Stretch> stretches) {
  double end_ns = from.replayed_ns;
  const PathNode unknown{{}, INFINITY, 0, 0, PathNode::slot_of(Places::kOutside, PathPart::kUnknown)};
  const bool keeps_runs = !totals_.lacks_runs && std::ranges::any_of(run_windows_, [&](const trace::Window& window) {
    return static_cast<double>(window.from_ns) <= stretches.back().end_ns + kRankSlackNs &&
           static_cast<double>(window.to_ns) >= stretches.front().begin_ns - kRankSlackNs;
  });
  for (NodeId id = from.node; !stretches.empty();) {
    Nodes& own = nodes_[id.process()];
    const PathNode& node = id.index() >= own.first ? own[id.index()] : unknown;
    const double begin_ns = end_ns - node.replayed_length_ns;
    for (; !stretches.empty(); stretches = stretches.first(stretches.size() - 1)) {
      const Stretch& stretch = stretches.back();
      const double until_ns = std::min(end_ns, stretch.end_ns);
      if (const double ns = until_ns - std::max(begin_ns, stretch.begin_ns); ns > 0) {
        if (node.slot >= own.ns.size()) own.ns.resize(node.slot + 1);
        own.ns[node.slot] += ns;
        if (keeps_runs && &node != &unknown) add_run(processes_[id.process()], node, end_ns - until_ns, ns);
      }
      if (begin_ns > stretch.begin_ns) break;
    }
    end_ns = begin_ns;
    id = node.before;
  }
}

void PathLog::add_awaiting(size_t process, double ns) {
  if (ns > 0) totals_.ns[{process, Places::kOutside, PathPart::kAwaiting}] += ns;
}

void PathLog::add_run(size_t process, const PathNode& node, double skipped_ns, double ns) {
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
