// One reading of one process, which gathers what its findings are made from. Use it from one thread at a time.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "analysis/explain/activity_log.hpp"
#include "analysis/explain/collectors/optimizer.hpp"
#include "analysis/ranks/ranks.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// An outermost operator below this length is tiny: calling it costs about as much as its work.
inline constexpr int64_t kTinyOperatorNs = 20'000;

// Empty until it covers something.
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
  std::string name{};      // Of its own span, or else of the code that it made. Empty if neither has a number.
  bool is_repeat = false;  // By that number.
};

// What a hang or a death left open is no ordinary work. The calls, compilations and step spans are without it.
struct LeftOpen {
  std::optional<int64_t> quiet_from_ns;            // After this no span began or ended, but for collections of garbage.
  std::map<Activity, int64_t> from_ns;             // When each wait that never ended began.
  std::map<uint32_t, uint64_t> since_last_end_ns;  // Of each thread that ended any span but a collection.
  uint64_t in_totals_ns = 0;                       // Without a timeline, the longest such wait.
};

struct ProcessStats {
  trace::FileInfo file_info;
  ActivityLog log;
  std::vector<std::string> labels{""};  // Of the log's states.
  Extent host;
  Extent device;                                         // From its first work to its last.
  std::vector<std::pair<uint64_t, int64_t>> step_marks;  // The number, and when it began.
  std::map<int64_t, int64_t> step_span_ends_ns;          // By their begin.

  std::array<Calls, kActivities> calls{};  // Of the outermost span of each activity.
  std::map<std::pair<std::string, Activity>, Calls> kernels;
  std::map<std::string, Calls> tiny_by_name;
  std::map<std::string, Calls> tiny_by_site;
  std::vector<Compilation> compilations;
  OptimizerCalls optimizer;
  LeftOpen left_open;
  bool only_totals = false;

  Calls& calls_of(Activity activity) { return calls[static_cast<size_t>(activity)]; }
  const Calls& calls_of(Activity activity) const { return calls[static_cast<size_t>(activity)]; }
};

// The row of a table of names that stands for all those that did not fit.
inline constexpr std::string_view kOtherNames = "(other names)";
inline constexpr size_t kMaxNames = 10'000;

// `end_ns` is what Trace::end_of() gives.
ProcessStats collect_process_stats(RankStudy& ranks, size_t process, std::optional<int64_t> end_ns,
                                   const trace::Progress& progress);

}  // namespace opscope::analysis
