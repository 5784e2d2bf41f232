#include "exporters/text/explain_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/wording.hpp"
#include "base/excess.hpp"
#include "exporters/text/paragraphs.hpp"
#include "exporters/text/path_text.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

using Basis = analysis::Breakdown::Basis;

constexpr size_t kMaxKernelsInText = 5;
constexpr size_t kMaxCollectivesInText = 6;

std::string idle_causes_text(const analysis::Breakdown& breakdown, std::string_view row) {
  std::vector<std::pair<uint64_t, std::string>> causes;
  for (size_t at = 0; at < breakdown.idle_ns.size(); ++at) {
    const bool outside = breakdown.basis != Basis::kDevice && at == static_cast<size_t>(analysis::Wait::kHostWork);
    causes.emplace_back(breakdown.idle_ns[at], outside ? "outside operators" : analysis::kWaitNames[at]);
    std::ranges::replace(causes.back().second, '_', ' ');
  }
  const std::string list = list_shares(std::move(causes), breakdown.split.total_ns());
  return list.empty()
             ? list
             : paragraph("", fmt::format("Idle time by cause, as a share of {}: {}",
                                         row == "whole trace" ? "the total" : fmt::format("the time {}", row), list));
}

std::string steps_text(const analysis::Explanation& explanation) {
  std::string out;
  if (const auto& steps = explanation.steps) {
    std::string text = steps->kind.basis != trace::Steps::Basis::kMarks ? steps->kind.sentence() : "";
    if (steps->count > 1) {
      text += fmt::format("{}A {} takes {} at p50, and {} at p99.", text.empty() ? "" : " ", steps->kind.noun(),
                          format_duration(steps->typical.duration_ns()), format_duration(steps->p99_ns));
    }
    if (!text.empty()) out += paragraph("", text);
  }
  if (const auto& generation = explanation.generation) {
    out += paragraph(
        "", fmt::format("The model generated {}. Prefill takes {} to the first token, and decoding takes {} for each "
                        "later token{}.",
                        count_of(generation->count + generation->later_tokens, "token") +
                            (generation->count > 1 ? " for " + count_of(generation->count, "prompt") : ""),
                        format_duration(generation->first_token_ns), format_duration(generation->later_token_ns),
                        generation->count > 1 ? " (medians over the prompts)" : ""));
  }
  return out;
}

std::string split_text(const analysis::Explanation& explanation) {
  const analysis::Breakdown& breakdown = explanation.breakdown;
  if (breakdown.basis == Basis::kNothing) return "";
  Table table({Align::kLeft, Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kRight});
  table.add_row({breakdown.basis == Basis::kDevice ? "Device time" : "Host time", "total", "compute", "communication",
                 "copies", "idle"});
  const auto add = [&](std::string title, const analysis::TimeSplit& split) {
    std::vector<std::string> cells{std::move(title), format_duration(split.total_ns())};
    for (const auto& [name, part] : analysis::kSplitParts) {
      cells.push_back(
          fmt::format("{} {:>4}", format_duration(split.*part), analysis::format_share(split.*part, split.total_ns())));
    }
    table.add_row(std::move(cells));
  };
  const size_t processes = explanation.processes_in_breakdown;
  const char* noun = explanation.steps ? explanation.steps->kind.noun() : "step";
  const std::string sum = processes > 1 ? fmt::format(", sum of {} processes", format_count(processes)) : "";
  const bool has_start_up = breakdown.start_up.total_ns() > 0;
  const bool has_lulls = breakdown.between_calls.total_ns() > 0;
  if (has_start_up) add("start-up" + sum, breakdown.start_up);
  if (has_lulls) add(fmt::format("between {}s{}", noun, sum), breakdown.between_calls);
  std::string main = has_lulls ? fmt::format("in {}s", noun) : (has_start_up ? "after start-up" : "whole trace");
  // Steps begin on the host, so together they may be a little longer than the time in which the device had work.
  if (const auto& steps = explanation.steps;
      steps && breakdown.basis == analysis::Breakdown::Basis::kDevice && !steps->kind.are_calls &&
      steps->mean.total_ns() * steps->count * processes > breakdown.split.total_ns()) {
    main = "from first to last kernel";
  }
  add(main + sum, breakdown.split);
  if (const auto& steps = explanation.steps) {
    const std::string whose =
        processes > 1
            ? " of " + printable(analysis::process_title(explanation.processes[explanation.process_of_steps].process))
            : "";
    add(fmt::format("mean of {}{}", count_of(steps->count, noun), whose), steps->mean);
    if (steps->count > 1)
      add(fmt::format("slowest, {} {}{}", noun, steps->slowest.number, whose), steps->slowest.split);
  }
  return table.text() + idle_causes_text(breakdown, main) + steps_text(explanation) + "\n";
}

// The variants of one kernel share a row.
std::vector<analysis::KernelRow> largest_by_short_name(const std::vector<analysis::KernelRow>& kernels) {
  std::map<std::string, analysis::KernelRow> by_name;
  for (const analysis::KernelRow& row : kernels) {
    const std::string name = analysis::short_kernel_name(row.name);
    by_name.try_emplace(name, analysis::KernelRow{name, row.activity, {}, row.kind}).first->second.calls.add(row.calls);
  }
  std::vector<analysis::KernelRow> rows;
  rows.reserve(by_name.size());
  for (auto& [name, row] : by_name) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), [](const analysis::KernelRow& row) { return row.calls.total_ns; });
  rows.resize(std::min(rows.size(), kMaxKernelsInText));
  return rows;
}

std::string kernels_text(const analysis::Explanation& explanation) {
  if (explanation.kernels.empty()) return "";
  uint64_t total_ns = 0;
  for (const analysis::KernelRow& row : explanation.kernels) total_ns += row.calls.total_ns;
  Table table({Align::kLeft, Align::kRight, Align::kRight, Align::kRight, Align::kLeft});
  table.add_row({"Kernels", "share", "total", "count", "name"});
  for (const analysis::KernelRow& row : largest_by_short_name(explanation.kernels)) {
    table.add_row({std::string(analysis::kKernelClassWords[static_cast<size_t>(row.kind)]),
                   analysis::format_share(row.calls.total_ns, total_ns), format_duration(row.calls.total_ns),
                   format_count(row.calls.count), row.name});
  }
  const analysis::Breakdown& breakdown = explanation.breakdown;
  std::vector<std::pair<uint64_t, std::string>> types;
  for (size_t kinds = 1; kinds < breakdown.overlaps_ns.size(); ++kinds) {
    types.emplace_back(breakdown.overlaps_ns[kinds], analysis::name_of_overlap(kinds));
  }
  const std::string list = list_shares(std::move(types), breakdown.split.total_ns() - breakdown.split.idle_ns);
  std::vector<NamedShare> classes(analysis::kKernelClassWords.size());
  for (const analysis::KernelRow& row : explanation.kernels) {
    const auto at = static_cast<size_t>(row.kind);
    classes[at] = {classes[at].first + row.calls.total_ns, std::string(analysis::kKernelClassWords[at])};
  }
  return table.text() + paragraph("Device work by class: ", list_shares(std::move(classes), total_ns)) +
         (list.empty() ? list : paragraph("Busy time by type: ", list)) + "\n";
}

std::string collectives_text(const analysis::Explanation& explanation) {
  const std::span<const analysis::CollectiveRow> rows = explanation.collectives;
  if (rows.empty()) return "";
  Table table({Align::kLeft, Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kRight});
  const trace::Process& process = explanation.processes[explanation.process_of_collectives].process;
  table.add_row(
      {explanation.processes.size() > 1 ? "Collectives of " + analysis::process_title(process) : "Collectives", "ranks",
       "count", "data", "total", "waiting", "bandwidth"});
  for (const analysis::CollectiveRow& row : rows.first(std::min(rows.size(), kMaxCollectivesInText))) {
    const bool has_bytes = row.totals.bytes > 0;
    table.add_row({analysis::shortened(row.name, 60), row.ranks > 0 ? format_count(row.ranks) : "?",
                   format_count(row.totals.calls), has_bytes ? format_size(row.totals.bytes) : "?",
                   format_duration(row.totals.total_ns),
                   explanation.critical_path->processes.empty()
                       ? "?"
                       : format_duration(excess(row.totals.total_ns, row.totals.transfer_ns)),
                   has_bytes ? format_size(static_cast<uint64_t>(std::min(row.bandwidth(), 1e18))) + "/s" : "?"});
  }
  return table.text() +
         (explanation.parallelism.empty() ? "" : "The collectives are those of " + explanation.parallelism + ".\n") +
         "\n";
}

std::string critical_path_text(const analysis::Explanation& explanation) {
  const std::optional<analysis::CriticalPath>& path = explanation.critical_path;
  if (!path) return "";
  const std::string whose =
      explanation.steps ? fmt::format("the mean {}", explanation.steps->kind.noun()) : "the trace";
  std::string out = path_text(fmt::format("Critical path of {} ({})", whose, format_duration(path->length_ns)), *path);
  for (const std::string& assumption : path->assumptions) out += paragraph("  ", assumption);
  return out + "\n";
}

std::string saving_text(const analysis::Explanation& explanation, const analysis::Finding& finding) {
  if (!finding.saving_ns) return "";
  const uint64_t step_ns = explanation.critical_path->length_ns;
  const char* noun = explanation.steps->kind.noun();
  return paragraph(
      "   Saves:    ",
      *finding.saving_ns <= step_ns / 1000
          ? fmt::format("Nothing, even if {}: the mean {} does not wait for that.", finding.assumed_fix, noun)
          : fmt::format("{} of the mean {} ({}), if {}.", format_duration(*finding.saving_ns), noun,
                        analysis::format_share(*finding.saving_ns, step_ns), finding.assumed_fix));
}

}  // namespace

std::string explain_text(const analysis::Explanation& explanation) {
  std::string out = split_text(explanation) + kernels_text(explanation) + collectives_text(explanation) +
                    critical_path_text(explanation);
  if (explanation.findings.empty()) {
    out += explanation.unexplained.empty() ? "No findings: nothing stands out.\n\n"
                                           : "No findings, but not all of the time is accounted for.\n\n";
  }
  size_t number = 0;
  for (const analysis::Finding& finding : explanation.findings) {
    // The message stays on one line, for grep.
    const std::string cost = finding.comes_first ? "!"
                             : finding.cost_ns == 0
                                 ? "?"
                                 : (finding.is_estimate ? "~" : "") + format_duration(finding.cost_ns);
    out += fmt::format("{}. [{}] {}\n", ++number, cost, printable(finding.message));
    out += saving_text(explanation, finding);
    if (!finding.evidence.empty()) out += paragraph("   Evidence: ", finding.evidence);
    if (!finding.advice.empty()) out += paragraph("   Try:      ", finding.advice);
    out += "\n";
  }
  for (const std::string& text : explanation.unexplained) out += paragraph("Unexplained: ", text);
  for (const std::string& note : explanation.notes) out += paragraph("", note);
  if (out.ends_with("\n\n")) out.pop_back();
  return out;
}

}  // namespace opscope::exporters
