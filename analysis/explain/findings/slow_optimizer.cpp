// The finding `optimizer_step`: an optimizer's step() takes a large share of the time.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMinOptimizerCalls = 3;
// A call must also take this long. In a small model the optimizer always has a large share, but there is little to
// gain.
constexpr uint64_t kSlowOptimizerOnHostNs = 20'000'000;
constexpr uint64_t kSlowOptimizerOnDeviceNs = 2'000'000;
constexpr uint32_t kMinOperatorsOfALoop = 10;

// Returns the call of median length. A mean would be skewed by the few calls that a busy machine delays.
OptimizerCall typical_optimizer_call(std::vector<OptimizerCall> calls) {
  const auto middle = calls.begin() + static_cast<ptrdiff_t>((calls.size() - 1) / 2);
  std::nth_element(calls.begin(), middle, calls.end(),
                   [](auto& a, auto& b) { return a.duration_ns() < b.duration_ns(); });
  return *middle;
}

const char* optimizer_advice(bool loops, bool of_device) {
  if (!loops) {
    return "The optimizer's cost depends on the number of parameters, not on the batch size, so step less often: use a "
           "larger batch, or accumulate gradients over several batches.";
  }
  return of_device ? "Create the optimizer with fused=True, or with foreach=True if it has no fused version."
                   : "Create the optimizer with fused=True. If it has no fused version, try foreach=True, which gains "
                     "less on a CPU.";
}

}  // namespace

// With a device, the cost is the optimizer's kernels plus the device's idle time during step(). Host time in the
// optimizer costs nothing while the device has other work.
void find_slow_optimizer(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  std::vector<OptimizerCall> calls;
  uint64_t launched_ns = 0;
  for (const OptimizerCall& call : stats.optimizer.calls) {
    if (!stats.is_steady(call.begin_ns)) continue;
    calls.push_back(call);
    launched_ns += call.device_ns;
  }
  // Streams may overlap, so their work can add up to more than the elapsed time.
  const uint64_t cost_ns = std::min(use.ledger.total_ns, use.ledger.optimizer_ns + launched_ns);
  if (calls.size() < kMinOptimizerCalls || !reaches_percent(cost_ns, use.ledger.total_ns, use.of_device ? 25 : 40))
    return;
  const OptimizerCall typical = typical_optimizer_call(calls);
  if (use.of_device ? cost_ns / calls.size() < kSlowOptimizerOnDeviceNs
                    : typical.duration_ns() < kSlowOptimizerOnHostNs) {
    return;
  }

  const bool loops = !typical.is_batched && typical.operators >= kMinOperatorsOfALoop;
  std::string evidence = fmt::format("{} was called {}. The median call took {} on the host", stats.optimizer.name,
                                     count_of(calls.size(), "time"), format_duration(typical.duration_ns()));
  if (loops)
    evidence += fmt::format(", and ran {} operators, one parameter at a time", format_count(typical.operators));
  evidence += typical.is_batched ? ", and already updates many parameters in one operator." : ".";
  if (use.of_device) {
    evidence += fmt::format(
        " The optimizer's work on the device took {} in total, and the device was idle for {} during the calls.",
        format_duration(launched_ns), format_duration(use.ledger.optimizer_ns));
  }
  findings.push_back({"optimizer_step", cost_ns, "The optimizer's step took " + time_and_share(use, cost_ns), evidence,
                      optimizer_advice(loops, use.of_device)});
}

}  // namespace opscope::analysis
