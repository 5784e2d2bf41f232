// The graph of a replay, as far as the critical path needs it. Each node is a stretch of work, and points to the one
// node that it last had to wait for. So the critical path is the chain of nodes from the end of a step backwards.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "analysis/graph/places.hpp"

namespace opscope::analysis {

// What a stretch of the critical path is.
enum class PathPart : uint8_t {
  kOperators,
  kOutsideOperators,
  kDataLoading,
  kWorkers,
  kGarbageCollection,
  kCompilation,
  kAllocation,
  kLaunchLatency,
  kQueued,
  kKernels,
  kCopies,
  kCommunication,
  kAwaiting,
  kUnknown,
};
inline constexpr size_t kPathParts = static_cast<size_t>(PathPart::kUnknown) + 1;

struct NodeId {
  static constexpr int kIndexBits = 56;

  uint64_t value = 0;  // The first node of a process has the index 1.

  size_t process() const { return value >> kIndexBits; }
  uint64_t index() const { return value & ((uint64_t{1} << kIndexBits) - 1); }
};

// A point on a thread or a stream: when it came in the trace, and when it comes in the replay.
struct Moment {
  int64_t measured_ns = 0;
  double replayed_ns = 0;
  NodeId node{};

  double shift_ns() const { return replayed_ns - static_cast<double>(measured_ns); }
  // The same moment, as seen by a clock that is a little off.
  Moment moved_to(int64_t ns) const { return {ns, static_cast<double>(ns) + shift_ns(), node}; }
};

// When both have happened. Which of them is the later one may differ between the trace and the replay.
inline Moment later(const Moment& a, const Moment& b) {
  const Moment& last = b.replayed_ns > a.replayed_ns ? b : a;
  return {std::max(a.measured_ns, b.measured_ns), last.replayed_ns, last.node};
}

struct PathNode {
  NodeId before;
  double replayed_length_ns;
  int64_t measured_end_ns;
  uint32_t track;
  uint32_t slot;  // Its place and its part.

  static uint32_t slot_of(PlaceId place, PathPart part) {
    return place * uint32_t{kPathParts} + static_cast<uint32_t>(part);
  }
};

// A time in which the critical path stayed on one track.
struct PathRun {
  size_t process;  // An index into Trace::processes().
  uint32_t track;
  int64_t begin_ns;
  int64_t end_ns;
};

// The critical paths of all steps, added up.
struct PathTotals {
  static constexpr size_t kMaxRuns = 1 << 18;

  std::map<std::tuple<size_t, PlaceId, PathPart>, double> ns;  // The process is an index into the replayed ones.
  std::vector<PathRun> runs;                                   // In no order.
  bool lacks_runs = false;
};

// Holds the nodes of the latest few steps of each process.
class PathLog {
 public:
  // `processes` are indices into Trace::processes(). Runs are kept only if they touch one of `run_windows`.
  PathLog(std::vector<size_t> processes, std::vector<trace::Window> run_windows);

  NodeId add(size_t process, const PathNode& node) {
    Nodes& own = nodes_[process];
    if (own.next - own.first == own.ring.size()) make_room(own);
    own[own.next] = node;
    return {process << NodeId::kIndexBits | own.next++};
  }
  uint64_t next_index(size_t process) const { return nodes_[process].next; }
  void forget_before(size_t process, uint64_t index) { nodes_[process].first = std::max(nodes_[process].first, index); }

  struct Stretch {
    double begin_ns;
    double end_ns;
  };
  // Walks back from `from`, and adds what lies in the stretches to the totals. They are in replayed time, in order.
  void walk(const Moment& from, std::span<const Stretch> stretches);
  // For time in which no thread worked for a step.
  void add_awaiting(size_t process, double ns);
  PathTotals finish();

 private:
  // A longer step's path is followed only this far back.
  static constexpr size_t kMaxNodes = 1 << 20;

  struct Nodes {
    std::vector<PathNode> ring;  // Its size is a power of two.
    uint64_t first = 1;
    uint64_t next = 1;
    std::vector<double> ns;  // By place and part.

    PathNode& operator[](uint64_t index) { return ring[index & (ring.size() - 1)]; }
  };

  [[gnu::noinline]] static void make_room(Nodes& own);
  void add_run(size_t process, const PathNode& node, double skipped_ns, double ns);

  std::vector<size_t> processes_;
  std::vector<trace::Window> run_windows_;
  std::vector<Nodes> nodes_;
  PathTotals totals_;
};

}  // namespace opscope::analysis
