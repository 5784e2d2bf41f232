// Adds up one running process's recording for `opscope metrics`, a stretch at a time.
//
// Each update reads only what was recorded since the one before, and the first reads only the end of the recording. So
// no update depends on the length of the run. In stats mode the recording is a table of totals, which is read whole.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "analysis/explain/explain.hpp"
#include "base/text.hpp"
#include "cli/control/jobs.hpp"

namespace opscope::cli {

struct NamedTotals {
  double seconds = 0;
  double calls = 0;
};

// The totals of a bounded number of names. A name that has a row keeps it, so that its counters never fall.
class BoundedTotals {
 public:
  using Rows = std::map<std::string, NamedTotals>;

  void add(const Rows& more);
  const Rows& rows() const { return rows_; }

 private:
  Rows rows_;
};

class ProcessTotals {
 public:
  // With `waits_for_device`, it stays a few seconds behind a job that has a device, whose records arrive late.
  void update(const JobStatus& now, bool waits_for_device);

  bool is_loader_worker() const { return process && mentions(process->name, trace::kLoaderRole); }

  JobStatus status;
  std::optional<trace::Process> process;  // Set by the first update that could read the recording.
  double counted_since = 0;               // In seconds since 1970.
  int64_t unread_ns = 0;                  // Flight mode overwrote this much before it could be read.
  BoundedTotals operators;
  BoundedTotals kernels;
  analysis::TimeSplit split;
  std::array<uint64_t, analysis::kStalls> stalls_ns{};
  std::map<std::string, std::pair<int64_t, int64_t>> memory;  // By device: the bytes allocated, and reserved.

 private:
  struct Visit {
    int64_t ns;  // In the recording's time.
    uint64_t size_bytes;
    int64_t enabled_ns;
  };

  void add_table(trace::Trace& trace);
  void add_stretch(trace::Trace& trace, int64_t covered_ns);

  std::deque<Visit> visits_;   // The first is the one up to which the totals reach.
  BoundedTotals::Rows table_;  // In stats mode, as of the last update.
};

}  // namespace opscope::cli
