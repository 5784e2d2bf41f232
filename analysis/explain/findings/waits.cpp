// Findings about idle time: stalls of the host, and gaps in a device's work.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr uint64_t kMinStallNs = 5'000'000;
constexpr uint64_t kSlowBatchNs = 4'000'000;

// Whether a wait takes `percent` of the time after the start-up. Waits during the start-up are normal.
bool wait_reaches(const TimeUse& use, Wait wait, unsigned percent) {
  return reaches_percent(use.after_warm_up.of(wait), use.after_warm_up.total_ns, percent);
}

std::string time_and_share(const TimeUse& use, Wait wait) {
  return fmt::format("{} ({} of the time)", format_duration(use.all.of(wait)),
                     format_share(use.all.of(wait), use.all.total_ns));
}

// Returns "1 gap of 5.00 ms", or "3 gaps (mean 2.00 ms, longest 4.00 ms)".
std::string describe_lengths(const Calls& calls, std::string_view noun) {
  if (calls.count == 1) return fmt::format("1 {} of {}", noun, format_duration(calls.total_ns));
  return fmt::format("{} (mean {}{})", count_of(calls.count, noun),
                     format_duration(calls.total_ns / std::max<uint64_t>(calls.count, 1)),
                     calls.longest_ns > 0 ? fmt::format(", longest {}", format_duration(calls.longest_ns)) : "");
}

// Returns the scope or call in which the host spent the largest part of a wait, and the time spent there.
std::pair<std::string, uint64_t> main_place(const ProcessStats& stats, const TimeUse& use, Wait wait) {
  const auto& places = use.places_ns.at(wait);
  const auto top =
      std::max_element(places.begin(), places.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return {stats.labels[top->first], top->second};
}

std::string describe_gaps(const ProcessStats& stats, const TimeUse& use, Wait wait) {
  std::string text = fmt::format("The idle time is in {}.", describe_lengths(use.gaps.at(wait), "gap"));
  if (const auto [place, ns] = main_place(stats, use, wait); !place.empty()) {
    text += fmt::format(" For {} of that time, the host was in {}.", format_share(ns, use.all.of(wait)), place);
  }
  return text;
}

Finding sync_finding(const ProcessStats& stats, const TimeUse& use) {
  const auto [call, ns] = main_place(stats, use, Wait::kSync);
  return {"blocking_sync", use.all.of(Wait::kSync),
          fmt::format("Blocking syncs{} left the device idle for {}",
                      call.empty() ? "" : fmt::format(", mainly {},", call), time_and_share(use, Wait::kSync)),
          fmt::format("The host waited for the device to finish its queued work, so the device had nothing to do in "
                      "{}. {} caused {} of that idle time.",
                      describe_lengths(use.gaps.at(Wait::kSync), "gap"), call.empty() ? "Unnamed calls" : call,
                      format_share(ns, use.all.of(Wait::kSync))),
          "Keep values on the device, and call .item(), .cpu() or print() only once every few steps. Copy with "
          "non_blocking=True from pinned memory. To find the line of each sync, call "
          "torch.cuda.set_sync_debug_mode(\"warn\")."};
}

Finding launch_finding(const ProcessStats& stats, const TimeUse& use) {
  Calls work = stats.calls_of(Activity::kDeviceCompute);
  work.add(stats.calls_of(Activity::kDeviceCopy));
  return {
      "launch_bound", use.all.of(Wait::kLaunch),
      fmt::format("The host launches kernels too slowly, which left the device idle for {}",
                  time_and_share(use, Wait::kLaunch)),
      fmt::format("{} The device ran {}.", describe_gaps(stats, use, Wait::kLaunch), describe_lengths(work, "kernel")),
      "Launch fewer, larger kernels: use torch.compile, CUDA graphs (mode=\"reduce-overhead\"), a fused or foreach "
      "optimizer, or a larger batch."};
}

}  // namespace

void find_stalls(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  const char* effect = use.of_device ? "left the device idle for" : "stalled the job for";
  // Fast batches need a higher share: collating always takes a little time, and a worker process would not save it.
  const Calls& batches = stats.calls_of(Activity::kDataLoading);
  // The waits of step 0 are left out, because the first batch waits for the workers to start.
  const uint64_t usual_ns = batches.total_ns - std::min(batches.total_ns, use.all.of(Wait::kDataLoading) -
                                                                              use.after_warm_up.of(Wait::kDataLoading));
  const bool slow_batches =
      use.of_device || usual_ns >= (batches.count - (usual_ns < batches.total_ns ? 1 : 0)) * kSlowBatchNs;
  if (use.all.of(Wait::kDataLoading) >= kMinStallNs && wait_reaches(use, Wait::kDataLoading, slow_batches ? 10 : 50)) {
    findings.push_back({"data_loading", use.all.of(Wait::kDataLoading),
                        fmt::format("Data loading {} {}", effect, time_and_share(use, Wait::kDataLoading)),
                        fmt::format("The job waited for the DataLoader in {}.", describe_lengths(batches, "call")),
                        "Decode and transform the data ahead of time. Or raise the DataLoader's num_workers, and set "
                        "persistent_workers=True and, for a GPU, pin_memory=True."});
  }
  if (use.all.of(Wait::kGarbageCollection) >= kMinStallNs && wait_reaches(use, Wait::kGarbageCollection, 5)) {
    findings.push_back(
        {"garbage_collection", use.all.of(Wait::kGarbageCollection),
         fmt::format("Python's garbage collection {} {}", effect, time_and_share(use, Wait::kGarbageCollection)),
         fmt::format("The collector caused {}.",
                     describe_lengths(stats.calls_of(Activity::kGarbageCollection), "pause")),
         "Call gc.freeze() after set-up, raise gc.set_threshold(), or disable the collector and call gc.collect() "
         "yourself once every few steps."});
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
         "Move the host's work to the device, or to another thread or process. To see which part of it is slow, wrap "
         "the parts in opscope.scope()."});
  }
  if (wait_reaches(use, Wait::kAllocation, 10)) {
    findings.push_back(
        {"device_allocation", use.all.of(Wait::kAllocation),
         fmt::format("Allocating and freeing device memory left the device idle for {}",
                     time_and_share(use, Wait::kAllocation)),
         fmt::format("The driver's allocator (such as cudaMalloc and cudaFree) received {}.",
                     describe_lengths(stats.calls_of(Activity::kAllocation), "call")),
         "This is normal at start-up. If it continues, avoid torch.cuda.empty_cache(), keep shapes steady, or set "
         "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."});
  }
}

}  // namespace opscope::analysis
