// Splits one process's time into compute, communication, copies and idle time, overall and for each step, and finds the
// cause of the idle time. It replays the activity log, and classifies each interval between two changes.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "analysis/explain/process_stats.hpp"

namespace opscope::analysis {

// Each moment counts once: as compute if any compute ran, else as communication, else as copies, else as idle.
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

// The cause of idle time. The first kStalls causes stall the host.
enum class Wait : uint8_t {
  kDataLoading,
  kGarbageCollection,
  kCompilation,
  kSync,
  kAllocation,
  kLaunch,    // Short gaps in device work, in which the host was issuing work.
  kHostWork,  // Long gaps in device work. Without a device, all time outside operators.
  kHostCommunication,
  kQueued,
  kLost,
  kSlowLaunch,
  kStuck,  // The time of a hang or a death.
};

inline constexpr size_t kStalls = 3;
inline constexpr std::array<std::string_view, 12> kWaitNames{
    "data_loading", "garbage_collection", "compilation", "blocking_sync", "device_allocation", "launch",
    "host_work",    "host_communication", "queued",      "lost_records",  "slow_launch",       "stuck"};

struct WaitLedger {
  uint64_t total_ns = 0;  // The time that the other fields are shares of.
  uint64_t tiny_operators_ns = 0;
  uint64_t tiny_operators = 0;
  uint64_t in_collectives_ns = 0;
  uint64_t exposed_ns = 0;    // The part of that which compute does not hide.
  uint64_t optimizer_ns = 0;  // With a device, only the time in which the device was idle.
  std::array<uint64_t, kWaitNames.size()> waits_ns{};

  uint64_t of(Wait wait) const { return waits_ns[static_cast<size_t>(wait)]; }
};

struct TimedStep : trace::Step {
  TimeSplit split{};
  std::array<uint64_t, kStalls> stalls_ns{};
  uint64_t operators = 0;  // The number of outermost compute operators.
};

struct TimeUse {
  bool of_device = false;  // The split is of device time, not host time.
  Extent extent;           // Of the whole process.
  // The steady state: without the start-up, and without the time between calls. For a device, it reaches from the first
  // work to the last, and also has the stalls before and after.
  TimeSplit split;
  Extent split_extent;
  TimeSplit start_up;
  std::array<uint64_t, kStalls> all_stalls_ns{};  // Also those of start-up, between calls, and left open.
  TimeSplit between_calls;
  std::array<uint64_t, kWaitNames.size()> idle_ns{};  // The split's idle time, by cause.
  // Device time by the kinds of work that ran together. The index is a bit mask: 1 compute, 2 communication, 4 copies.
  std::array<uint64_t, 8> overlaps_ns{};
  uint64_t left_open_ns = 0;  // Time in spans that a hang or a death left open.
  WaitLedger ledger;  // The same time as `split`, without left_open_ns. The findings take their figures from it.
  std::map<Activity, Calls> calls;  // The batches, collections, allocations and slow launches in that time.
  std::map<Wait, Calls> gaps;       // The gaps in device work, by cause.
  std::map<Wait, std::map<uint16_t, uint64_t>> places_ns;  // The time of those gaps, by cause and label.
  std::vector<TimedStep> steps;                            // One for each of ProcessStats::steps.
};

// Asks what the process as a whole was doing just before one moment.
struct Probe {
  int64_t ns = 0;
  std::optional<Wait> wait{};  // Set if that time is idle.
  bool is_among_tiny_operators = false;
  bool is_left_open = false;
};

// Also answers the probes, which must be in time order.
TimeUse time_use_of(const ProcessStats& stats, std::span<Probe* const> probes = {});

// Returns the steps without the start-up and a partial last one.
std::span<const TimedStep> steady_steps(const std::vector<TimedStep>& steps);
// Returns the step of median length. `steps` must not be empty.
const TimedStep& typical_step(std::span<const TimedStep> steps);

}  // namespace opscope::analysis
