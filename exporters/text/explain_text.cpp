#include "exporters/text/explain_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/wording.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

using Basis = analysis::Breakdown::Basis;

constexpr size_t kExplainColumns = 110;
constexpr size_t kMaxKernelsInText = 5;
constexpr size_t kKernelNameColumns = 70;

// Returns `lead` followed by the text, escaped and wrapped. Later lines are indented by the width of `lead`.
std::string paragraph(std::string_view lead, std::string_view users_text) {
  const std::string text = printable(users_text);
  std::string out(lead);
  size_t column = lead.size();
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find(' ', at), text.size());
    const std::string_view word = std::string_view(text).substr(at, end - at);
    if (column > lead.size() && column + 1 + display_width(word) > kExplainColumns) {
      out.append("\n").append(column = lead.size(), ' ');
    } else if (at > 0) {
      out += ' ';
      ++column;
    }
    out += word;
    column += display_width(word);
    at = end + 1;
  }
  return out + "\n";
}

// Returns "name 40%, name 12%", largest first. Shares that round to 0% are left out.
std::string list_shares(std::vector<std::pair<uint64_t, std::string>> parts, uint64_t total_ns) {
  std::sort(parts.rbegin(), parts.rend());
  std::vector<std::string> texts;
  for (auto& [ns, name] : parts) {
    std::replace(name.begin(), name.end(), '_', ' ');
    if (ns > total_ns / 200) texts.push_back(name + " " + analysis::format_share(ns, total_ns));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string idle_causes_text(const analysis::Breakdown& breakdown, std::string_view row) {
  std::vector<std::pair<uint64_t, std::string>> causes;
  for (size_t at = 0; at < breakdown.idle_ns.size(); ++at) {
    const bool outside = breakdown.basis != Basis::kDevice && at == static_cast<size_t>(analysis::Wait::kHostWork);
    causes.emplace_back(breakdown.idle_ns[at], outside ? "outside operators" : analysis::kWaitNames[at]);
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

std::string kernels_text(const analysis::Explanation& explanation) {
  if (explanation.kernels.empty()) return "";
  uint64_t total_ns = 0;
  for (const analysis::KernelRow& row : explanation.kernels) total_ns += row.calls.total_ns;
  Table table({Align::kLeft, Align::kRight, Align::kRight, Align::kRight, Align::kLeft});
  table.add_row({"Kernels", "share", "total", "count", "name"});
  const size_t shown = std::min(explanation.kernels.size(), kMaxKernelsInText);
  for (const analysis::KernelRow& row : std::span(explanation.kernels).first(shown)) {
    table.add_row({std::string(row.type()), analysis::format_share(row.calls.total_ns, total_ns),
                   format_duration(row.calls.total_ns), format_count(row.calls.count),
                   analysis::shortened(row.name, kKernelNameColumns)});
  }
  const analysis::Breakdown& breakdown = explanation.breakdown;
  std::vector<std::pair<uint64_t, std::string>> types;
  for (size_t kinds = 1; kinds < breakdown.overlaps_ns.size(); ++kinds) {
    types.emplace_back(breakdown.overlaps_ns[kinds], analysis::name_of_overlap(kinds));
  }
  const std::string list = list_shares(std::move(types), breakdown.split.total_ns() - breakdown.split.idle_ns);
  return table.text() + (list.empty() ? list : paragraph("Busy time by type: ", list)) + "\n";
}

}  // namespace

std::string explain_text(const analysis::Explanation& explanation) {
  std::string out = split_text(explanation) + kernels_text(explanation);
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
