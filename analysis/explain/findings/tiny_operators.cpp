// The finding `tiny_operators`: much of the time goes to operators so short that calling them costs as much as their
// work.
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

// Every model has some tiny operators, such as views and the optimizer's updates of biases, so many are required.
constexpr uint64_t kMinTiny = 1000;
constexpr uint64_t kMinTinyPerStep = 200;

std::string most_called(const std::map<std::string, Calls>& table, size_t count) {
  std::vector<std::pair<uint64_t, std::string_view>> order;
  order.reserve(table.size());
  for (const auto& [name, calls] : table) order.emplace_back(calls.count, name);
  std::sort(order.rbegin(), order.rend());
  order.resize(std::min(order.size(), count));
  std::vector<std::string> parts;
  parts.reserve(order.size());
  for (const auto& [calls, name] : order) parts.push_back(fmt::format("{} ({})", name, count_of(calls, "call")));
  return fmt::format("{}", fmt::join(parts, ", "));
}

// Stats mode has its own thresholds, because its totals omit the time between operators and include nested operators.
bool tiny_ones_dominate(const ProcessStats& stats, const TimeUse& use) {
  const uint64_t tiny_ns = use.ledger.tiny_operators_ns;
  if (!stats.only_totals) return reaches_percent(tiny_ns, use.ledger.total_ns, 33);
  return reaches_percent(tiny_ns, use.split.total_ns() - use.split.idle_ns, 67) &&
         reaches_percent(tiny_ns, use.ledger.total_ns, 10);
}

}  // namespace

// Does nothing if there is a device: every operator is then short on the host, and `launch_bound` reports the cost.
void find_tiny_operators(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  const Calls& tiny = stats.calls_of(Activity::kTinyOperators);
  const std::optional<trace::StepRange>& in_file = stats.file_info.steps;
  const uint64_t steps = stats.only_totals && in_file ? in_file->last - in_file->first : steady_steps(use.steps).size();
  const uint64_t count = use.ledger.tiny_operators;
  // A run of operators that was taken for a step may be just the body of the loop that should be one operator.
  const bool are_few = count / kMinTinyPerStep < steps && stats.steps.basis != trace::Steps::Basis::kOperators;
  if (use.of_device || count < kMinTiny || are_few || !tiny_ones_dominate(stats, use)) {
    return;
  }
  const uint64_t cost_ns = use.ledger.tiny_operators_ns;
  std::string evidence = fmt::format(
      "These operators take {} on average{}. {}The most frequent are {}.", format_duration(tiny.total_ns / tiny.count),
      steps > 0 ? fmt::format(", and each step runs about {} of them", format_count(count / steps)) : "",
      stats.only_totals ? "" : "The total includes the short pauses between them. ",
      most_called(stats.tiny_by_name, 3));
  if (!stats.tiny_by_site.empty())
    evidence += fmt::format(" The largest source is {}.", most_called(stats.tiny_by_site, 1));
  findings.push_back(
      {"tiny_operators", cost_ns,
       fmt::format("{} tiny operators took {}; calling such an operator costs about as much as its work",
                   format_count(count), time_and_share(use, cost_ns)),
       evidence,
       "Do more work in each call: replace Python loops with operators on whole tensors, use a larger batch or a "
       "foreach optimizer, or fuse the operators with torch.compile."});
}

}  // namespace opscope::analysis
