#include "analysis/explain/step_contrast.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

using ExtraBySite = std::vector<std::pair<const Site*, int64_t>>;

bool is_in_module(std::string_view path, std::string_view module) {
  return module.empty() || (path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '.'));
}

// Returns the innermost module, and the line, that has at least two thirds of a name's extra time. That need not be the
// place of its longest call: many layers that each took a little longer can outweigh one long call.
Site main_site_of(const ExtraBySite& extras, int64_t all_ns) {
  std::map<std::string_view, int64_t> modules_ns;
  std::map<std::string_view, int64_t> lines_ns;
  for (const auto& [site, ns] : extras) {
    const std::string_view path = site->module;
    lines_ns[site->line] += ns;
    modules_ns[path] += ns;
    for (size_t dot = 0; (dot = path.find('.', dot + 1)) != std::string_view::npos;)
      modules_ns[path.substr(0, dot)] += ns;
  }
  Site main;
  for (const auto& [module, ns] : modules_ns) {
    if (ns >= all_ns / 3 * 2 && module.size() > main.module.size()) main.module = module;
  }
  for (const auto& [line, ns] : lines_ns) {
    if (ns >= all_ns / 3 * 2) main.line = line;
  }
  return main;
}

const SiteInStep& part_at(const NameInStep& row, const Site& site) {
  static const SiteInStep kNothing;
  const auto found = row.sites.find(site);
  return found != row.sites.end() ? found->second : kNothing;
}

}  // namespace

std::string describe_contrast(const NameContrast& row) {
  ExtraBySite extras;
  int64_t all_ns = 0;
  for (const auto& [site, part] : row.slow.sites) {
    all_ns +=
        extras.emplace_back(&site, std::max<int64_t>(part.self_ns - part_at(row.typical, site).self_ns, 0)).second;
  }
  const Site main = all_ns > 0 ? main_site_of(extras, all_ns) : Site{};
  const std::string place = main.module + (main.module.empty() || main.line.empty() ? "" : ", ") + main.line;
  const std::string site = place.empty() ? "" : fmt::format(" ({})", place);
  if (row.typical.count == 0) {
    return fmt::format("{}{} took {}, and does not run in a typical step", row.name, site,
                       format_duration(static_cast<uint64_t>(row.slow.total_ns)));
  }
  std::string text =
      fmt::format("{}{} took {} longer", row.name, site, format_duration(static_cast<uint64_t>(row.extra_self_ns())));
  if (row.category == trace::Category::kScope) text += " outside its operators";
  if (row.slow.count != row.typical.count) {
    text += fmt::format(", in {} instead of {}", count_of(row.slow.count, "call"), format_count(row.typical.count));
  }
  std::erase_if(extras, [&](const auto& extra) { return !is_in_module(extra.first->module, main.module); });
  if (extras.empty()) return text;
  const Site& largest = *std::ranges::max_element(extras, {}, [](const auto& extra) { return extra.second; })->first;
  const SiteInStep& slow = part_at(row.slow, largest);
  const SiteInStep& typical = part_at(row.typical, largest);
  // Without modules, one place may stand for many calls. The longest call's sizes count only if it has the extra time.
  if (slow.input_sizes == typical.input_sizes ||
      slow.longest_ns - typical.longest_ns < (slow.self_ns - typical.self_ns) / 3)
    return text;
  return text + fmt::format(", on inputs {}{}", slow.input_sizes,
                            typical.input_sizes.empty() ? "" : " instead of " + typical.input_sizes);
}

std::vector<std::string> describe_differences(const std::vector<NameContrast>& rows, uint64_t excess_ns) {
  const auto matters = [&](int64_t ns, unsigned percent) {
    return ns > 0 && static_cast<double>(ns) * 100 >= static_cast<double>(excess_ns) * percent;
  };
  const NameContrast* newcomer = nullptr;
  int64_t in_spans_ns = 0;
  for (const NameContrast& row : rows) {
    in_spans_ns += row.extra_self_ns();
    if (row.typical.count > 0 || !matters(row.slow.total_ns, 30)) continue;
    if (newcomer == nullptr || row.slow.total_ns > newcomer->slow.total_ns) newcomer = &row;
  }
  std::vector<std::string> differences;
  const int64_t outside_ns = static_cast<int64_t>(excess_ns) - in_spans_ns;
  if (matters(outside_ns, 50)) {
    differences.push_back(
        fmt::format("an extra {} was spent outside any operator, for example in Python code, I/O or a sleep",
                    format_duration(static_cast<uint64_t>(outside_ns))));
  }
  if (newcomer != nullptr) differences.push_back(describe_contrast(*newcomer));
  for (const NameContrast& row : rows) {
    if (differences.size() == 4 || !matters(row.extra_self_ns(), 10)) break;
    if (&row != newcomer) differences.push_back(describe_contrast(row));
  }
  if (differences.empty()) differences.emplace_back("the extra time is spread over many operators");
  return differences;
}

std::string scope_with_extra(const std::vector<NameContrast>& rows, uint64_t min_ns, std::string_view step_name) {
  const NameContrast* innermost = nullptr;
  for (const NameContrast& row : rows) {
    if (row.category == trace::Category::kScope && row.name != step_name &&
        row.slow.total_ns - row.typical.total_ns > static_cast<int64_t>(min_ns) &&
        (innermost == nullptr || row.slow.total_ns < innermost->slow.total_ns)) {
      innermost = &row;
    }
  }
  return innermost != nullptr ? innermost->name : "";
}

std::vector<NameContrast> contrast(const StepProfile& slow, const StepProfile& typical) {
  StepProfile all = slow;
  all.insert(typical.begin(), typical.end());
  const auto row_in = [](const StepProfile& profile, const auto& key) {
    return profile.contains(key) ? profile.at(key) : NameInStep{};
  };
  std::multimap<int64_t, NameContrast, std::greater<>> by_extra_ns;
  for (const auto& [key, unused] : all) {
    const NameContrast row{key.first, key.second, row_in(slow, key), row_in(typical, key)};
    by_extra_ns.emplace(row.extra_self_ns(), row);
  }
  std::vector<NameContrast> rows;
  rows.reserve(by_extra_ns.size());
  for (auto& [ns, row] : by_extra_ns) rows.push_back(std::move(row));
  return rows;
}

std::vector<NameContrast> contrast_steps(trace::Trace& trace, size_t process, const Job& job, const TimedStep& slow,
                                         const TimedStep& typical) {
  const auto profiles = profile_steps(trace, process, job.stats.steps, {job.index_of(slow), job.index_of(typical)});
  return contrast(profiles[0], profiles[1]);
}

}  // namespace opscope::analysis
