// The finding `recompilation`: time that torch.compile spent compiling the same code again.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

// A model with graph breaks compiles many frames once each, which is not recompilation. A compilation's name says
// whether it is a repeat. Without a name, a compilation after the start-up steps counts as a repeat. Without steps
// either, all but the first count, provided that there are at least three.
bool is_recompilation(const ProcessStats& stats, const TimeUse& use, const Compilation& compilation) {
  if (!compilation.name.empty()) return compilation.is_repeat;
  const bool is_first = &compilation == &stats.compilations.front();
  if (use.steps.empty()) return !is_first && stats.compilations.size() > 2;
  return compilation.begin_ns >= use.steps[is_first && use.steps.size() > 1 ? 1 : 0].end_ns;
}

}  // namespace

void find_recompilation(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  Calls calls;
  std::string_view last_name;
  for (const Compilation& compilation : stats.compilations) {
    if (!is_recompilation(stats, use, compilation)) continue;
    calls.add(compilation.duration_ns);
    last_name = compilation.name;
  }
  const uint64_t length_ns = stats.only_totals ? use.all.total_ns : use.extent.length_ns() - use.left_open_ns;
  // First compilations are left out of the total: they can be far longer than everything else, and are paid only once.
  const uint64_t compiling_ns = stats.calls_of(Activity::kCompilation).total_ns;
  const uint64_t first_ns = std::min(length_ns, compiling_ns - std::min(compiling_ns, calls.total_ns));
  if (!reaches_percent(calls.total_ns, length_ns - first_ns, 2)) return;
  std::string evidence =
      fmt::format("The trace has {} in total. The longest recompilation took {}.",
                  count_of(stats.compilations.size(), "compilation"), format_duration(calls.longest_ns));
  if (!last_name.empty()) evidence += fmt::format(" The last recompilation appears in the trace as \"{}\".", last_name);
  findings.push_back(
      {"recompilation", calls.total_ns,
       fmt::format("torch.compile recompiled {}, which took {} ({} of the time)", count_of(calls.count, "time"),
                   format_duration(calls.total_ns), format_share(calls.total_ns, length_ns)),
       evidence,
       "Run with TORCH_LOGS=recompiles to see which guard failed. Pad inputs to a few shapes, or use "
       "dynamic=True or torch._dynamo.mark_dynamic(). If a Python number changes between calls, pass it as a tensor."});
}

}  // namespace opscope::analysis
