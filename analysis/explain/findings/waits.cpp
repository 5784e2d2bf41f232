// Findings about idle time: stalls of the host, and gaps in a device's work.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr uint64_t kMinStallNs = 5'000'000;
constexpr uint64_t kSlowBatchNs = 4'000'000;

// Start-up has waits of its own, which are no fault, so it has no say in whether one matters.
bool wait_reaches(const TimeUse& use, Wait wait, unsigned percent) {
  return reaches_percent(use.after_warm_up.of(wait), use.after_warm_up.total_ns, percent);
}

std::string time_and_share(const TimeUse& use, Wait wait) {
  return fmt::format("{}, {} of the time", format_duration(use.all.of(wait)),
                     format_share(use.all.of(wait), use.all.total_ns));
}

std::string describe_lengths(const Calls& calls, std::string_view noun) {
  if (calls.count == 1) return fmt::format("1 {} of {}", noun, format_duration(calls.total_ns));
  return fmt::format("{} of {} on average{}", count_of(calls.count, noun),
                     format_duration(calls.total_ns / std::max<uint64_t>(calls.count, 1)),
                     calls.longest_ns > 0 ? fmt::format(", and {} at most", format_duration(calls.longest_ns)) : "");
}

// The label that most of the wait has, and its time.
std::pair<std::string, uint64_t> main_place(const ProcessStats& stats, const TimeUse& use, Wait wait) {
  const auto& places = use.places_ns.at(wait);
  const auto top =
      std::max_element(places.begin(), places.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return {stats.labels[top->first], top->second};
}

std::string describe_gaps(const ProcessStats& stats, const TimeUse& use, Wait wait) {
  std::string text = fmt::format("The device's work has {}.", describe_lengths(use.gaps.at(wait), "such gap"));
  if (const auto [place, ns] = main_place(stats, use, wait); !place.empty()) {
    text += fmt::format(" For {} of their time the host was in {}.", format_share(ns, use.all.of(wait)), place);
  }
  return text;
}

Finding sync_finding(const ProcessStats& stats, const TimeUse& use) {
  const auto [call, ns] = main_place(stats, use, Wait::kSync);
  return {"blocking_sync", use.all.of(Wait::kSync),
          fmt::format("Blocking syncs, above all {}, left the device idle for {}", call.empty() ? "unnamed ones" : call,
                      time_and_share(use, Wait::kSync)),
          fmt::format("The host waited until the device's queue was empty, and {} followed. That call caused {} of "
                      "their time.",
                      describe_lengths(use.gaps.at(Wait::kSync), "gap"), format_share(ns, use.all.of(Wait::kSync))),
          "Keep values on the device, and call .item(), .cpu() or print() only every so many steps. Copy with "
          "non_blocking=True from pinned memory. torch.cuda.set_sync_debug_mode(\"warn\") shows each sync's line."};
}

Finding launch_finding(const ProcessStats& stats, const TimeUse& use) {
  Calls work = stats.calls_of(Activity::kDeviceCompute);
  work.add(stats.calls_of(Activity::kDeviceCopy));
  return {"launch_bound", use.all.of(Wait::kLaunch),
          fmt::format("The host is launch-bound: the device waited for the next launch for {}",
                      time_and_share(use, Wait::kLaunch)),
          fmt::format("{} It ran {}.", describe_gaps(stats, use, Wait::kLaunch), describe_lengths(work, "kernel")),
          "Launch fewer, larger kernels: torch.compile, CUDA graphs (mode=\"reduce-overhead\"), a fused or foreach "
          "optimizer, or a larger batch."};
}

}  // namespace

void find_stalls(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  const char* effect = use.of_device ? "left the device idle for" : "held the job up for";
  // Collating a batch in the job's own process always takes a little time, which a worker would not save.
  const Calls& batches = stats.calls_of(Activity::kDataLoading);
  const bool slow_batches = use.of_device || batches.total_ns >= batches.count * kSlowBatchNs;
  if (use.all.of(Wait::kDataLoading) >= kMinStallNs && wait_reaches(use, Wait::kDataLoading, slow_batches ? 10 : 50)) {
    findings.push_back({"data_loading", use.all.of(Wait::kDataLoading),
                        fmt::format("Data loading {} {}", effect, time_and_share(use, Wait::kDataLoading)),
                        fmt::format("The DataLoader had {}.", describe_lengths(batches, "call")),
                        "Give the DataLoader more num_workers, with persistent_workers=True and, for a GPU, "
                        "pin_memory=True. Decode and transform the data ahead of time."});
  }
  if (use.all.of(Wait::kGarbageCollection) >= kMinStallNs && wait_reaches(use, Wait::kGarbageCollection, 5)) {
    findings.push_back(
        {"garbage_collection", use.all.of(Wait::kGarbageCollection),
         fmt::format("Python's garbage collection {} {}", effect, time_and_share(use, Wait::kGarbageCollection)),
         fmt::format("It made {}.", describe_lengths(stats.calls_of(Activity::kGarbageCollection), "pause")),
         "Call gc.freeze() after set-up, raise gc.set_threshold(), or disable the collector and call gc.collect() "
         "only every so many steps."});
  }
}

void find_device_gaps(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  if (!use.of_device) return;
  if (wait_reaches(use, Wait::kSync, 5)) findings.push_back(sync_finding(stats, use));
  if (wait_reaches(use, Wait::kLaunch, 10)) findings.push_back(launch_finding(stats, use));
  if (wait_reaches(use, Wait::kHostWork, 10)) {
    findings.push_back(
        {"host_bound", use.all.of(Wait::kHostWork),
         fmt::format("Other work on the host left the device idle for {}", time_and_share(use, Wait::kHostWork)),
         describe_gaps(stats, use, Wait::kHostWork),
         "Move that work to the device, or to another thread or process. To narrow it down, put "
         "opscope.scope() around its parts."});
  }
  if (wait_reaches(use, Wait::kAllocation, 10)) {
    findings.push_back(
        {"device_allocation", use.all.of(Wait::kAllocation),
         fmt::format("Allocating and freeing device memory left the device idle for {}",
                     time_and_share(use, Wait::kAllocation)),
         fmt::format("The driver's allocator had {}.", describe_lengths(stats.calls_of(Activity::kAllocation), "call")),
         "This is normal at start-up. Later, avoid torch.cuda.empty_cache(), keep shapes steady, or set "
         "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."});
  }
}

}  // namespace opscope::analysis
