// Findings about idle time: stalls of the host, and gaps in a device's work.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace {

constexpr uint64_t kMinStallNs = 5'000'000;
constexpr uint64_t kSlowBatchNs = 4'000'000;

bool wait_reaches(const TimeUse& use, Wait wait, unsigned percent) {
  return reaches_percent(use.ledger.of(wait), use.ledger.total_ns, percent);
}

std::string wait_and_share(const TimeUse& use, Wait wait) { return time_and_share(use, use.ledger.of(wait)); }

Calls calls_of(const TimeUse& use, Activity activity) {
  const auto found = use.calls.find(activity);
  return found != use.calls.end() ? found->second : Calls{};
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
    text += fmt::format(" For {} of that time, the host was in {}.", format_share(ns, use.ledger.of(wait)), place);
  }
  return text;
}

Finding sync_finding(const ProcessStats& stats, const TimeUse& use) {
  const auto [call, ns] = main_place(stats, use, Wait::kSync);
  return {"blocking_sync", use.ledger.of(Wait::kSync),
          fmt::format("Blocking syncs{} left the device idle for {}",
                      call.empty() ? "" : fmt::format(", mainly {},", call), wait_and_share(use, Wait::kSync)),
          fmt::format("The host waited for the device to finish its queued work, so the device had nothing to do in "
                      "{}. {} caused {} of that idle time.",
                      describe_lengths(use.gaps.at(Wait::kSync), "gap"), call.empty() ? "Unnamed calls" : call,
                      format_share(ns, use.ledger.of(Wait::kSync))),
          "Keep values on the device, and call .item(), .cpu() or print() only once every few steps. Copy with "
          "non_blocking=True from pinned memory. To find the line of each sync, call "
          "torch.cuda.set_sync_debug_mode(\"warn\")."};
}

Finding launch_finding(const ProcessStats& stats, const TimeUse& use) {
  Calls work = calls_of(use, Activity::kDeviceCompute);
  work.add(calls_of(use, Activity::kDeviceCopy));
  return {
      "launch_bound", use.ledger.of(Wait::kLaunch),
      fmt::format("The host launches kernels too slowly, which left the device idle for {}",
                  wait_and_share(use, Wait::kLaunch)),
      fmt::format("{} The device ran {}.", describe_gaps(stats, use, Wait::kLaunch), describe_lengths(work, "kernel")),
      "Launch fewer, larger kernels: use torch.compile, CUDA graphs (mode=\"reduce-overhead\"), a fused or foreach "
      "optimizer, or a larger batch."};
}

Finding slow_launch_finding(const ProcessStats& stats, const TimeUse& use) {
  const auto [call, ns] = main_place(stats, use, Wait::kSlowLaunch);
  const Calls calls = calls_of(use, Activity::kSlowLaunch);
  const bool is_graph = mentions(call, "GraphLaunch");
  return {
      "slow_launch", use.ledger.of(Wait::kSlowLaunch),
      fmt::format("The host was stuck in {}, which left the device idle for {}",
                  calls.count == 1 ? "one launch" : "slow launches", wait_and_share(use, Wait::kSlowLaunch)),
      fmt::format("A launch normally takes microseconds, but there {} {}. {} of the idle time was in {}.",
                  calls.count == 1 ? "was" : "were", describe_lengths(calls, "slow launch call"),
                  format_share(ns, use.ledger.of(Wait::kSlowLaunch)), call),
      is_graph
          ? "Launching a CUDA graph takes longer the more nodes it has, and far longer under a profiler that times "
            "each kernel. Compare with the "
            "step time without one. Fuse kernels to make the graph smaller, and launch the next graph while this one "
            "runs."
          : "A kernel's first launch loads its code, and a profiler's first launch sets the profiler up, so warm up "
            "before you record. If it "
            "recurs, check for another process on the device, and for a thread that allocates or frees pinned memory."};
}

Finding queue_finding(const ProcessStats& stats, const TimeUse& use) {
  constexpr uint64_t kShortGapNs = 20'000;
  const Calls& gaps = use.gaps.at(Wait::kQueued);
  const bool are_short = gaps.total_ns < gaps.count * kShortGapNs;
  return {"queued", use.ledger.of(Wait::kQueued),
          fmt::format("The device was idle for {} although the host had already launched its next work",
                      wait_and_share(use, Wait::kQueued)),
          fmt::format("{} {}", describe_gaps(stats, use, Wait::kQueued),
                      are_short ? "A device needs a few microseconds to go from one kernel to the next."
                                : "The device was busy with, or waiting for, something that is not in this trace."),
          are_short ? "Run fewer, larger kernels: fuse them with torch.compile, or use a larger batch."
                    : "If the gap is at the start of the trace, it is work that was launched before the profiler "
                      "started, so record more steps. Otherwise check for another process on the same device, and for "
                      "a stream that waits for an event of another device or process."};
}

Finding host_work_finding(const ProcessStats& stats, const TimeUse& use) {
  constexpr uint64_t kMinCompilationNs = 1'000'000'000;
  const auto is_compiled = [](const auto& kernel) { return kernel.first.first.starts_with("triton_"); };
  const bool may_have_compiled = stats.file_info.format != "opscope" && stats.compilations.empty() &&
                                 use.gaps.at(Wait::kHostWork).longest_ns >= kMinCompilationNs &&
                                 std::ranges::any_of(stats.kernels, is_compiled);
  return {"host_bound", use.ledger.of(Wait::kHostWork),
          fmt::format("Other work on the host left the device idle for {}", wait_and_share(use, Wait::kHostWork)),
          describe_gaps(stats, use, Wait::kHostWork) +
              (may_have_compiled ? " The job uses torch.compile, so a gap this long may be a compilation that the "
                                   "trace does not show."
                                 : ""),
          fmt::format("{} the host's work to the device, or to another thread or process. To see which part of it is "
                      "slow, wrap the parts in opscope.scope().",
                      may_have_compiled ? "Run a few steps before you record. If the gap stays, move" : "Move")};
}

}  // namespace

std::string time_and_share(const TimeUse& use, uint64_t ns) {
  return fmt::format("{} ({} of the time{})", format_duration(ns), format_share(ns, use.ledger.total_ns),
                     use.left_open_ns > use.ledger.total_ns / 200 ? " before the job stopped" : "");
}

void find_stalls(const TimeUse& use, std::vector<Finding>& findings) {
  const char* effect = use.of_device ? "left the device idle for" : "stalled the job for";
  // Fast batches need a higher share: collating always takes a little time, and a worker process would not save it.
  const Calls batches = calls_of(use, Activity::kDataLoading);
  const bool slow_batches = use.of_device || batches.total_ns >= batches.count * kSlowBatchNs;
  if (use.ledger.of(Wait::kDataLoading) >= kMinStallNs &&
      wait_reaches(use, Wait::kDataLoading, slow_batches ? 10 : 50)) {
    findings.push_back({"data_loading", use.ledger.of(Wait::kDataLoading),
                        fmt::format("Data loading {} {}", effect, wait_and_share(use, Wait::kDataLoading)),
                        fmt::format("The job waited for the DataLoader in {}.", describe_lengths(batches, "call")),
                        "Decode and transform the data ahead of time. Or raise the DataLoader's num_workers, and set "
                        "persistent_workers=True and, for a GPU, pin_memory=True."});
  }
  if (use.ledger.of(Wait::kGarbageCollection) >= kMinStallNs && wait_reaches(use, Wait::kGarbageCollection, 5)) {
    findings.push_back(
        {"garbage_collection", use.ledger.of(Wait::kGarbageCollection),
         fmt::format("Python's garbage collection {} {}", effect, wait_and_share(use, Wait::kGarbageCollection)),
         fmt::format("The collector caused {}.",
                     describe_lengths(calls_of(use, Activity::kGarbageCollection), "pause")),
         "Call gc.freeze() after set-up, raise gc.set_threshold(), or disable the collector and call gc.collect() "
         "yourself once every few steps."});
  }
}

void find_device_gaps(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  if (!use.of_device) return;
  if (wait_reaches(use, Wait::kSync, 5)) findings.push_back(sync_finding(stats, use));
  if (wait_reaches(use, Wait::kLaunch, 10)) findings.push_back(launch_finding(stats, use));
  if (wait_reaches(use, Wait::kSlowLaunch, 10)) findings.push_back(slow_launch_finding(stats, use));
  if (wait_reaches(use, Wait::kQueued, 15)) findings.push_back(queue_finding(stats, use));
  if (wait_reaches(use, Wait::kHostWork, 10)) findings.push_back(host_work_finding(stats, use));
  if (wait_reaches(use, Wait::kAllocation, 10)) {
    findings.push_back(
        {"device_allocation", use.ledger.of(Wait::kAllocation),
         fmt::format("Allocating and freeing device memory left the device idle for {}",
                     wait_and_share(use, Wait::kAllocation)),
         fmt::format("The driver's allocator (such as cudaMalloc and cudaFree) received {}.",
                     describe_lengths(calls_of(use, Activity::kAllocation), "call")),
         "This is normal at start-up. If it continues, avoid torch.cuda.empty_cache(), keep shapes steady, or set "
         "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."});
  }
}

}  // namespace opscope::analysis
