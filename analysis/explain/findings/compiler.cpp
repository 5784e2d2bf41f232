// The findings about torch.compile: it compiled the same code again, broke a graph, or gave up on a function.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"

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

// As in "forward (model.py:12): the reason." for each of the first few.
std::string list_notes(std::span<const CompilerNote> notes) {
  constexpr size_t kMaxListed = 3;
  std::string text;
  for (const CompilerNote& note : notes.first(std::min(notes.size(), kMaxListed))) {
    text += fmt::format(" {}{}{}.", describe(note.where), note.reason.empty() ? "" : ": ", shortened(note.reason, 240));
  }
  return notes.size() > kMaxListed ? text + fmt::format(" --json lists all {}.", notes.size()) : text;
}

std::string name_functions(std::span<const CompilerNote> notes) {
  return describe(notes.front().where) +
         (notes.size() > 1 ? " and " + count_of(notes.size() - 1, "more function") : "");
}

void add_finding(Finding finding, std::span<const CompilerNote> notes, std::vector<Finding>& findings) {
  finding.point_at(notes.front().where, trace::ThreadState::kUnknown, false);
  finding.reasons.assign(notes.begin(), notes.end());
  findings.push_back(std::move(finding));
}

constexpr const char* kUnknownGain = " The trace cannot show how much faster compiled code would be.";

}  // namespace

void find_recompilation(const ProcessStats& stats, const TimeUse& use, const CompilerNotes& notes,
                        std::vector<Finding>& findings) {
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
  if (!notes.guards.empty()) evidence += " The guards that failed, the latest first:" + list_notes(notes.guards);
  findings.push_back(
      {"recompilation", calls.total_ns,
       fmt::format("torch.compile recompiled {}, which took {}", count_of(calls.count, "time"),
                   time_and_share(use, calls.total_ns)),
       evidence,
       fmt::format(
           "{}Pad inputs to a few shapes, or use dynamic=True or torch._dynamo.mark_dynamic(). If a Python number "
           "changes between calls, pass it as a tensor.",
           notes.guards.empty() ? "Run with TORCH_LOGS=recompiles to see which guard failed. " : "")});
  findings.back().reasons = notes.guards;
}

void find_recompile_limit(const CompilerNotes& notes, std::vector<Finding>& findings) {
  if (notes.limits.empty()) return;
  const std::string& guard = notes.limits.front().reason;
  add_finding(
      {"recompile_limit", 0,
       fmt::format("torch.compile reached its recompile limit for {}, and fell back to eager mode",
                   name_functions(notes.limits)),
       fmt::format("From then on, any call that fits none of the compiled versions runs without compilation.{}{}",
                   guard.empty() ? "" : " The last guard that failed: " + shortened(guard, 240) + ".", kUnknownGain),
       fmt::format(
           "{} that argument or shape steady. If the versions are few and all needed, raise "
           "torch._dynamo.config.recompile_limit.",
           guard.empty() ? "Run with TORCH_LOGS=recompiles to see which guard keeps failing, and keep" : "Keep")},
      notes.limits, findings);
}

void find_eager_fallback(const CompilerNotes& notes, std::vector<Finding>& findings) {
  if (notes.fallbacks.empty()) return;
  add_finding({"eager_fallback", 0,
               fmt::format("torch.compile gave up on {}, and fell back to eager mode", name_functions(notes.fallbacks)),
               list_notes(notes.fallbacks).substr(1) + kUnknownGain,
               "Move what cannot be traced out of the function, or out of its loop. With fullgraph=True, torch.compile "
               "raises an error that explains it."},
              notes.fallbacks, findings);
}

void find_graph_breaks(const CompilerNotes& notes, std::vector<Finding>& findings) {
  if (notes.breaks.empty()) return;
  add_finding(
      {"graph_breaks", 0,
       fmt::format("torch.compile broke its graph at {}{}", describe(notes.breaks.front().where),
                   notes.breaks.size() > 1 ? " and " + count_of(notes.breaks.size() - 1, "more place") : ""),
       "At a break, the job goes back to Python, and nothing is fused across it." + list_notes(notes.breaks) +
           kUnknownGain,
       "Move prints, .item() and branches on a tensor's value out of the compiled function, or use torch.where() or "
       "torch.cond(). With fullgraph=True, each break is an error that explains it."},
      notes.breaks, findings);
}

}  // namespace opscope::analysis
