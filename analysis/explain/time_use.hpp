// Where one process's time went, in all and in each step, and what it waited for. Plain data and functions: any thread
// may use them.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "analysis/explain/process_stats.hpp"

namespace opscope::analysis {

// The parts do not overlap. Compute hides communication, and both hide copies.
struct TimeSplit {
  uint64_t compute_ns = 0;
  uint64_t communication_ns = 0;
  uint64_t copies_ns = 0;
  uint64_t idle_ns = 0;

  uint64_t total_ns() const { return compute_ns + communication_ns + copies_ns + idle_ns; }
};

inline constexpr std::array<std::pair<std::string_view, uint64_t TimeSplit::*>, 4> kSplitParts{
    {{"compute", &TimeSplit::compute_ns},
     {"communication", &TimeSplit::communication_ns},
     {"copies", &TimeSplit::copies_ns},
     {"idle", &TimeSplit::idle_ns}}};

// Why time was idle. The first three stall the host; those up to kHostCommunication starve a device.
enum class Wait : uint8_t {
  kDataLoading,
  kGarbageCollection,
  kCompilation,
  kSync,
  kAllocation,
  kLaunch,    // Short gaps, in which the host was issuing work.
  kHostWork,  // Long gaps. Without a device, all time outside operators.
  kHostCommunication,
  kQueued,
  kLost,
};

inline constexpr size_t kStalls = 3;
inline constexpr std::array<std::string_view, 10> kWaitNames{
    "data_loading", "garbage_collection", "compilation",        "blocking_sync", "device_allocation",
    "launch",       "host_work",          "host_communication", "queued",        "lost_records"};

struct WaitLedger {
  uint64_t total_ns = 0;  // What the shares are of.
  uint64_t tiny_operators_ns = 0;
  uint64_t optimizer_ns = 0;  // With a device, only while that idles.
  std::array<uint64_t, kWaitNames.size()> waits_ns{};

  uint64_t of(Wait wait) const { return waits_ns[static_cast<size_t>(wait)]; }
};

struct TimedStep {
  uint64_t number = 0;
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  TimeSplit split{};
  std::array<uint64_t, kStalls> stalls_ns{};
  uint64_t operators = 0;  // Outermost ones that compute.

  uint64_t duration_ns() const { return static_cast<uint64_t>(end_ns - begin_ns); }
};

struct TimeUse {
  bool of_device = false;                             // Else of the host.
  Extent extent;                                      // Of the whole process.
  TimeSplit split;                                    // Of a device, from its first work to its last.
  std::array<uint64_t, kWaitNames.size()> idle_ns{};  // The split's idle time, by cause.
  // Device time by the kinds of work that ran together: 1 is compute, 2 communication and 4 copies.
  std::array<uint64_t, 8> overlaps_ns{};
  uint64_t left_open_ns = 0;  // By a hang or a death.
  int64_t warm_up_end_ns = std::numeric_limits<int64_t>::min();
  // These also hold the stalls before a device's first work and after its last, but nothing that was left open.
  WaitLedger all;
  WaitLedger after_warm_up;
  std::map<Wait, Calls> gaps;                              // In the device's work.
  std::map<Wait, std::map<uint16_t, uint64_t>> places_ns;  // Those gaps' time, by the survey's labels.
  std::vector<TimedStep> steps;                            // Only whole ones.
};

TimeUse time_use_of(const ProcessStats& stats);

// The steps without step 0, which holds the job's start-up, unless there are no others.
std::span<const TimedStep> steady_steps(const std::vector<TimedStep>& steps);
// The step of median length. There must be a step.
const TimedStep& typical_step(std::span<const TimedStep> steps);

}  // namespace opscope::analysis
