// The findings `recompilation` and `recompile_limit`: torch.compile compiled the same code again, or gave up on it.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"
#include "base/text.hpp"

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
    if (!is_recompilation(stats, use, compilation) || !stats.is_steady(compilation.begin_ns)) continue;
    calls.add(compilation.duration_ns);
    last_name = compilation.name;
  }
  const uint64_t length_ns = use.ledger.total_ns;
  calls.total_ns = std::min(calls.total_ns, length_ns);
  // First compilations are left out of the total: they can be far longer than everything else, and are paid only once.
  const uint64_t compiling_ns =
      stats.only_totals ? stats.calls_of(Activity::kCompilation).total_ns : use.ledger.of(Wait::kCompilation);
  const uint64_t first_ns = std::min(length_ns, excess(compiling_ns, calls.total_ns));
  if (!reaches_percent(calls.total_ns, length_ns - first_ns, 2)) return;
  std::string evidence =
      fmt::format("The trace has {} in total. The longest recompilation took {}.",
                  count_of(stats.compilations.size(), "compilation"), format_duration(calls.longest_ns));
  if (!last_name.empty()) evidence += fmt::format(" The last recompilation appears in the trace as \"{}\".", last_name);
  findings.push_back(
      {"recompilation", calls.total_ns,
       fmt::format("torch.compile recompiled {}, which took {}", count_of(calls.count, "time"),
                   time_and_share(use, calls.total_ns)),
       evidence,
       "Run with TORCH_LOGS=recompiles to see which guard failed. Pad inputs to a few shapes, or use "
       "dynamic=True or torch._dynamo.mark_dynamic(). If a Python number changes between calls, pass it as a tensor."});
}

// The job notes each such function in the metadata, as "recompile_limit.FILE:LINE:NAME", with the wall time.
void find_recompile_limit(const ProcessStats& stats, const TimeUse& use, int64_t start_wall_ns,
                          std::vector<Finding>& findings) {
  constexpr std::string_view kPrefix = "recompile_limit.";
  std::vector<CodeLocation> functions;
  for (const auto& [key, value] : stats.file_info.metadata) {
    const size_t second = key.rfind(':');
    const size_t first = key.rfind(':', second - 1);
    if (!key.starts_with(kPrefix) || first == std::string::npos) continue;
    const int64_t wall_ns = parse_number<int64_t>(value).value_or(0);
    if (!stats.only_totals &&
        static_cast<double>(wall_ns) - static_cast<double>(start_wall_ns) > static_cast<double>(use.extent.end_ns))
      continue;
    functions.push_back({key.substr(second + 1), "", key.substr(kPrefix.size(), first - kPrefix.size()),
                         parse_number<uint32_t>(key.substr(first + 1, second - first - 1)).value_or(0)});
  }
  if (functions.empty()) return;
  Finding finding{
      "recompile_limit", 0,
      fmt::format("torch.compile reached its recompile limit for {}{}, and fell back to eager mode",
                  describe(functions.front()),
                  functions.size() > 1 ? " and " + count_of(functions.size() - 1, "more function") : ""),
      "From then on, any call that fits none of the compiled versions runs without compilation. The trace cannot show "
      "how much "
      "faster compiled code would be.",
      "Run with TORCH_LOGS=recompiles to see which guard keeps failing, and keep that argument or shape steady. If the "
      "versions are few and all needed, raise torch._dynamo.config.recompile_limit."};
  finding.point_at(functions.front(), trace::ThreadState::kUnknown, false);
  findings.push_back(std::move(finding));
}

}  // namespace opscope::analysis
