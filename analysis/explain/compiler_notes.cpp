#include "analysis/explain/compiler_notes.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace opscope::analysis {
namespace {

// Takes FILE:LINE:NAME.
std::optional<CodeLocation> parse_code_location(std::string_view text) {
  const size_t second = text.rfind(':');
  const size_t first = text.rfind(':', second - 1);
  if (second == 0 || first == std::string_view::npos) return std::nullopt;
  return CodeLocation{std::string(text.substr(second + 1)), "", std::string(text.substr(0, first)),
                      parse_number<uint32_t>(text.substr(first + 1, second - first - 1)).value_or(0)};
}

// A key is KIND.FILE:LINE:NAME, where KIND may end in a compilation's id. A value is the wall time and the reason.
std::vector<CompilerNote> notes_of_kind(const trace::FileInfo& file_info, std::string_view kind, double first_wall_ns,
                                        double last_wall_ns) {
  std::multimap<int64_t, CompilerNote> by_time;
  for (const auto& [key, value] : file_info.metadata) {
    const size_t dot = key.find('.');
    if (dot == std::string::npos || key.substr(0, std::min(dot, key.find(' '))) != kind) continue;
    const size_t space = std::min(value.find(' '), value.size());
    const int64_t wall_ns = parse_number<int64_t>(value.substr(0, space)).value_or(0);
    const std::optional<CodeLocation> where = parse_code_location(std::string_view(key).substr(dot + 1));
    if (where && static_cast<double>(wall_ns) >= first_wall_ns && static_cast<double>(wall_ns) <= last_wall_ns)
      by_time.emplace(wall_ns, CompilerNote{*where, value.substr(std::min(space + 1, value.size()))});
  }
  std::vector<CompilerNote> notes;
  notes.reserve(by_time.size());
  for (auto& [ns, note] : by_time) notes.push_back(std::move(note));
  return notes;
}

// After a break, Dynamo goes on in a function whose name has the line. That is all that another profiler's trace tells.
std::vector<CompilerNote> breaks_in(const trace::Samples& samples) {
  constexpr std::string_view kStart = "torch_dynamo_resume_in_";
  constexpr std::string_view kMiddle = "_at_";
  std::vector<CompilerNote> breaks;
  for (const trace::Function& function : samples.functions) {
    const size_t at = function.name.rfind(kMiddle);
    if (!function.name.starts_with(kStart) || at == std::string::npos || at < kStart.size()) continue;
    const CodeLocation where{function.name.substr(kStart.size(), at - kStart.size()), "", function.file,
                             parse_number<uint32_t>(function.name.substr(at + kMiddle.size())).value_or(0)};
    const auto is_same = [&](const CompilerNote& note) {
      return note.where.file == where.file && note.where.line == where.line;
    };
    if (std::ranges::none_of(breaks, is_same)) breaks.push_back({where, ""});
  }
  return breaks;
}

}  // namespace

CompilerNotes compiler_notes_of(const ProcessStats& stats, const TimeUse& use, int64_t start_wall_ns) {
  const int64_t end_ns = stats.only_totals ? trace::Window::kNoEnd : use.extent.end_ns;
  const auto read = [&](std::string_view kind) {
    // A break or a fall-back stays in force, and a recompilation is over.
    return notes_of_kind(stats.file_info, kind, kind == "recompile" ? static_cast<double>(start_wall_ns) : 0,
                         static_cast<double>(start_wall_ns) + static_cast<double>(end_ns));
  };
  CompilerNotes notes{read("graph_break"), read("recompile"), read("eager_fallback"), read("recompile_limit")};
  const auto is_unused = [&](const CompilerNote& note) {
    return !stats.has_compiled_code &&
           std::ranges::none_of(stats.samples.functions, [&](const trace::Function& function) {
             return function.name == note.where.function && function.file.ends_with(note.where.file);
           });
  };
  std::erase_if(notes.breaks, is_unused);
  std::erase_if(notes.fallbacks, is_unused);
  std::reverse(notes.guards.begin(), notes.guards.end());
  if (notes.breaks.empty() && stats.file_info.format != "opscope") notes.breaks = breaks_in(stats.samples);
  for (CompilerNote& limit : notes.limits) {
    const auto guard = std::ranges::find_if(notes.guards, [&](const CompilerNote& one) {
      return one.where.file == limit.where.file && one.where.line == limit.where.line;
    });
    if (guard != notes.guards.end()) limit.reason = guard->reason;
  }
  return notes;
}

}  // namespace opscope::analysis
