#include "analysis/graph/change.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/wording.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace {

using Target = Change::Target;

struct Remedy {
  std::string_view kind;        // Of a finding.
  std::string_view idle_cause;  // Its other name, if it has one.
  Target target;
  std::string_view text;
  double kept = 0;
};

// docs/whatif.md has this table too.
constexpr auto kRemedies = std::to_array<Remedy>({
    {"data_loading", "", Target::kDataLoading, "every batch is ready at once"},
    {"garbage_collection", "", Target::kGarbageCollection, "Python collects no garbage"},
    {"recompilation", "compilation", Target::kCompilation, "nothing is compiled"},
    {"blocking_sync", "", Target::kBlockingSync, "the host never waits for the device"},
    {"device_allocation", "", Target::kAllocation, "the driver's allocator takes no time"},
    {"launch_bound", "launch", Target::kLaunch, "issuing kernels takes the host no time, as with a CUDA graph"},
    {"host_bound", "host_work", Target::kHostWork, "the host's other work takes no time"},
    {"host_communication", "", Target::kHostCommunication, "collectives take no time on the host"},
    {"queued", "", Target::kQueued, "the device starts each piece of work as soon as it may"},
    {"slow_launch", "", Target::kSlowLaunch, "no launch call is slow"},
    {"communication", "", Target::kCommunication, "collectives take no time once all ranks have come"},
    {"optimizer_step", "", Target::kOptimizer, "the optimizer runs 3 times as fast, as a fused one may", 1.0 / 3},
    {"gil_contention", "", Target::kGil, "no thread waits for the GIL"},
    {"float32_math", "", Target::kPlainFloat32, "float32 products and convolutions run twice as fast", 0.5},
    {"elementwise_chains", "", Target::kElementWiseChains,
     "an element-wise kernel that follows another takes half its time", 0.5},
    {"unfused_attention", "", Target::kUnfusedAttention, "the kernels between attention's two products are gone"},
    {"layout_conversions", "", Target::kLayoutConversions, "no layout is converted"},
    {"pageable_copies", "", Target::kPageableCopies, "copies of pageable memory run twice as fast", 0.5},
    {"slow_products", "", Target::kSlowProducts, "the slow products reach half of what the device can do"},
    {"straggler", "", Target::kStraggler, "no rank waits for rank"},
    {"slow_function", "", Target::kFunction, "the finding's time is taken out of"},
    {"occasional_work", "", Target::kFunction, "the finding's time is taken out of"},
    {"tiny_operators", "", Target::kAnyHostTime, "the tiny operators take no time"},
    {"worker_restarts", "", Target::kAnyHostTime, "the DataLoader's workers are not restarted"},
    {"core_contention", "", Target::kAnyHostTime, "no thread waits for a core"},
    {"debug_setting", "", Target::kAnyHostTime, "the debug setting costs nothing"},
    {"outlier_step", "", Target::kSlowSteps, "the slow steps take as long as the median one"},
    {"slowdown", "", Target::kSlowSteps, "the late steps take as long as the early ones"},
});

const Remedy* remedy_named(std::string_view name) {
  const auto* found = std::ranges::find_if(kRemedies, [&](const Remedy& remedy) {
    return !name.empty() && (remedy.kind == name || remedy.idle_cause == name);
  });
  return found != kRemedies.end() ? found : nullptr;
}

Change change_of(const Remedy& remedy) { return {remedy.target, std::string(remedy.text), remedy.kept}; }

}  // namespace

Change parse_speed_up(std::string_view text) {
  constexpr double kMinFactor = 0.001;
  const size_t equals = text.rfind('=');
  std::string_view number = equals != text.npos ? text.substr(equals + 1) : "";
  if (number.ends_with('x')) number.remove_suffix(1);
  const std::optional<double> factor = parse_number<double>(number);
  if (equals == 0 || !factor || !(*factor >= kMinFactor)) {
    throw BadUsage("cannot speed up '{}'; give a pattern and a factor of at least {}, as in aten::mm=2 or 'my_*=inf'",
                   text, kMinFactor);
  }
  const std::string pattern(text.substr(0, equals));
  return {
      Target::kPattern,
      std::isinf(*factor) ? pattern + " takes no time" : fmt::format("{} runs {:g} times as fast", pattern, *factor),
      1 / *factor, pattern};
}

Change parse_cause(std::string_view cause) {
  if (const Remedy* remedy = remedy_named(cause)) return change_of(*remedy);
  std::vector<std::string_view> names;
  for (const Remedy& remedy : kRemedies) {
    if (!remedy.idle_cause.empty()) names.push_back(remedy.idle_cause);
    names.push_back(remedy.kind);
  }
  throw BadUsage("a replay cannot remove '{}'; choose from {}", cause, fmt::join(names, ", "));
}

std::optional<Change> fix_for(const Finding& finding) {
  const Remedy* remedy = remedy_named(finding.kind);
  if (remedy == nullptr) return std::nullopt;
  Change change = change_of(*remedy);
  if (change.target == Target::kStraggler) {
    change.rank = finding.rank.value_or(0);
    change.text += fmt::format(" {}", change.rank);
  } else if (change.needs_finding()) {
    change.budget_ns = std::max<uint64_t>(finding.cost_ns, 1);
  }
  if (change.target != Target::kFunction) return change;
  change.text += " " + (finding.code ? describe(*finding.code) : "the host's work");
  change.code = finding.code.value_or(CodeLocation{});
  if (!finding.code) change.target = Target::kAnyHostTime;
  if (finding.code && finding.state == trace::ThreadState::kWaitingForLock)
    return Change{.target = Target::kWaitInFunction,
                  .text = describe(*finding.code) + " never has to wait",
                  .code = *finding.code};
  return change;
}

}  // namespace opscope::analysis
