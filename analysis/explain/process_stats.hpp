// The figures that the findings about one process are computed from. collect_process_stats() reads the process once,
// and the collectors in collectors/ fill in the fields.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "analysis/collective_names.hpp"
#include "analysis/explain/activity_log.hpp"
#include "analysis/explain/activity_stack.hpp"
#include "analysis/explain/series.hpp"
#include "analysis/ranks/ranks.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// An outermost operator below this length is tiny: calling it costs about as much as its work.
inline constexpr int64_t kTinyOperatorNs = 20'000;

// A range of time that starts empty, and grows with each cover().
struct Extent {
  int64_t begin_ns = std::numeric_limits<int64_t>::max();
  int64_t end_ns = std::numeric_limits<int64_t>::min();

  bool empty() const { return begin_ns > end_ns; }
  uint64_t length_ns() const { return empty() ? 0 : static_cast<uint64_t>(end_ns - begin_ns); }
  bool holds(int64_t ns) const { return ns >= begin_ns && ns < end_ns; }
  void cover(int64_t from_ns, int64_t to_ns) {
    begin_ns = std::min(begin_ns, from_ns);
    end_ns = std::max(end_ns, to_ns);
  }
};

struct Calls {
  uint64_t count = 0;
  uint64_t total_ns = 0;
  uint64_t longest_ns = 0;  // 0 if unknown.

  void add(uint64_t ns) { add({1, ns, ns}); }
  void add(const Calls& more) {
    count += more.count;
    total_ns += more.total_ns;
    longest_ns = std::max(longest_ns, more.longest_ns);
  }
};

struct Compilation {
  int64_t begin_ns = 0;
  uint64_t duration_ns = 0;
  std::string name{};      // The numbered name of its span, or else of the region that it compiled. May be empty.
  bool is_repeat = false;  // The number in the name shows that the frame had been compiled before.
};

struct OptimizerCall {
  int64_t begin_ns = 0;  // If step() runs a closure, this is when the closure's backward pass ended.
  int64_t end_ns = 0;
  uint64_t device_ns = 0;   // The device work that the call launched.
  uint32_t operators = 0;   // The outermost ATen operators that the call ran.
  bool is_batched = false;  // At least one of them is a foreach or fused operator.

  uint64_t duration_ns() const { return static_cast<uint64_t>(end_ns - begin_ns); }
};

struct OptimizerCalls {
  std::string name;                  // The scope of the longest call.
  std::vector<OptimizerCall> calls;  // In time order. Calls that were cut are left out.
};

// The spans that a hang or a death left open. They are not ordinary work, so ProcessStats leaves them out of its calls
// and compilations.
struct LeftOpen {
  std::optional<int64_t> quiet_from_ns;  // After this, no span other than a garbage collection began or ended.
  std::map<Activity, int64_t> from_ns;   // When each wait that never ended began.
  std::map<uint32_t, uint64_t> since_last_end_ns;  // By thread id: the time since the thread last ended a span.
  uint64_t in_totals_ns = 0;                       // In stats mode, the longest wait that never ended.
};

struct CollectiveTimes {
  std::array<uint64_t, kCollectiveKinds> on_device_ns{};
  std::array<uint64_t, kCollectiveKinds> on_host_ns{};
  bool has_backward = false;
  // The host's calls of all-reduces, without those of a few numbers.
  uint64_t forward_all_reduces = 0;
  uint64_t backward_all_reduces = 0;
};

struct Mean {
  double sum = 0;
  uint64_t count = 0;

  void add(double value) { sum += value, ++count; }
  double mean() const { return count > 0 ? sum / static_cast<double>(count) : 0; }
};

struct ProcessStats {
  trace::FileInfo file_info;
  std::optional<int64_t> end_ns;  // The result of Trace::end_of().
  ActivityLog log;
  Labels labels;               // The texts of the labels in the log.
  Extent host;                 // From the first span on any thread to the last.
  Extent device;               // From the first device work to the last.
  std::vector<uint32_t> tids;  // By track.
  trace::Steps steps;
  int64_t start_up_end_ns = 0;

  std::array<Calls, kActivities> calls{};  // By activity. Only the outermost span of an activity counts.
  std::map<std::pair<std::string, Activity>, Calls> kernels;
  std::map<std::string, Calls> tiny_by_name;
  std::map<std::string, Calls> tiny_by_site;
  std::vector<Compilation> compilations;
  bool has_compiled_code = false;  // It compiled some, or ran some.
  OptimizerCalls optimizer;
  CollectiveTimes collectives;
  LeftOpen left_open;
  trace::Samples samples;
  std::vector<MarkedThread> marked_threads;  // One for each of the sampled threads.
  Calls nan_tests;                           // The two operators of anomaly detection's check.
  Calls nan_verdicts;
  FloorSeries resident_bytes;                                    // Without mapped files.
  std::map<std::string, FloorSeries, std::less<>> tensor_bytes;  // By device.
  Mean process_cpu_percent;
  Mean system_cpu_percent;
  Mean throttled_percent;
  bool only_totals = false;  // The recording was made in stats mode, and has no timeline.

  // Whether the host's work at this moment belongs to the steady state.
  bool is_steady(int64_t ns) const {
    const size_t step = steps.overlap ? trace::Steps::kNone : steps.owner_of(trace::Turn::kAnyThread, ns);
    if (step != trace::Steps::kNone && steps.list.size() > 1 && start_up_end_ns > 0)
      return steps.list[step].role != trace::Step::Role::kStartUp;
    return ns >= start_up_end_ns && (step != trace::Steps::kNone || !steps.are_calls || steps.overlap);
  }
  Calls& calls_of(Activity activity) { return calls[static_cast<size_t>(activity)]; }
  const Calls& calls_of(Activity activity) const { return calls[static_cast<size_t>(activity)]; }
};

// Once a table has kMaxNames rows, all further names share a row with this name.
inline constexpr std::string_view kOtherNames = "(other names)";

// `end_ns` is the result of Trace::end_of().
ProcessStats collect_process_stats(RankStudy& ranks, size_t process, std::optional<int64_t> end_ns,
                                   trace::Samples samples, const trace::Progress& progress);

}  // namespace opscope::analysis
