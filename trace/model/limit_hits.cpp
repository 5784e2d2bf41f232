#include "trace/model/limit_hits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace opscope::trace {
namespace {

struct LimitWords {
  std::string_view key;
  std::string_view one;
  std::string_view several;
  std::string_view what_happened;
};

constexpr auto kLimitWords = std::to_array<LimitWords>({
    {"frames", "operator", "operators",
     "got no Python stack, because the limit of about 30,000 distinct frames was reached; record a shorter part of the "
     "job"},
    {limit::kStackDepth, "stack", "stacks", "lost the outermost frames, because a stack keeps only its innermost 256"},
    {"module_names", "module call", "module calls",
     "counted as (no module), because the limit of about 45,000 module names was reached; record a shorter part of the "
     "job"},
    {limit::kModuleDepth, "module", "modules",
     "exceeded the limit on nesting depth or on model size, so some module paths, or the totals of parent modules, are "
     "incomplete"},
    {"deferred_modules", "module call", "module calls",
     "returned a generator or a coroutine, whose operators are charged to the code that resumes it"},
    {"greenlet_switches", "operator", "operators",
     "ran while another greenlet was suspended inside an operator, and got the suspended operator's module and stack; "
     "that operator's time includes the wait"},
    {"backward_origins", "backward node", "backward nodes",
     "got no module or forward stack, because only the latest 250,000 nodes are remembered"},
    {limit::kLongText, "name or text", "names or texts",
     "had the end cut off for being too long; names that differ only after the cut share a row"},
    {limit::kShapeValues, "list of inputs or outputs", "lists of inputs or outputs",
     "exceeded the size limit, so some shapes are missing"},
    {limit::kShapeDepth, "list of inputs or outputs", "lists of inputs or outputs",
     "belonged to operators nested more than 256 spans deep, whose shapes are not read"},
    {"arguments", "argument", "arguments", "got left out, because a span can hold only 4 KiB of arguments"},
    {"counter_samples", "counter sample", "counter samples",
     "got left out, because the table of names was too full for the counter's name"},
    {limit::kMetadata, "metadata entry", "metadata entries",
     "did not fit in the space that a recording has for metadata"},
    {limit::kCollectives, "collective", "collectives",
     "lost the process group, rank list or sequence number that is needed to compare ranks, because there are too many "
     "groups, or over 1,024 ranks in one group"},
    {"allocations", "allocation", "allocations", "went unrecorded, because there was no memory to keep track of them"},
    {"sampled_functions", "sampled function", "sampled functions",
     "went unnamed, because the limit of about 15,000 distinct functions was reached; record a shorter part of the "
     "job"},
    {"sampled_threads", "sample of a thread", "samples of threads",
     "got left out, because there is room for only about 700 threads; the threads that were running were kept first"},
    {"step_marks", "step mark", "step marks",
     "got lost while the file could not be written, so the step before the gap seems longer than it was"},
    {limit::kStatsNames, "call", "calls",
     "went to the row (other names), because stats mode keeps 2,048 rows; record in trace mode, or use fewer names for "
     "scopes"},
    {limit::kExplainNames, "entry", "entries",
     "did not fit explain's tables of 10,000 names and 10,000 compilations; choose a part with --steps or --from"},
    {limit::kBeforeExport, "item", "items",
     "hit a limit in the trace that this file was exported from; run `opscope info` on that trace to see which limit"},
});

// Each count is capped, so that a damaged file cannot make a sum overflow.
constexpr uint64_t kMaxHits = uint64_t{1} << 48;

}  // namespace

void count_hits(FileInfo& file_info, std::string_view key, uint64_t count) {
  if (count > 0) file_info.limit_hits[std::string(key)] += std::min(count, kMaxHits);
}

void take_recorded_hits(FileInfo& file_info) {
  constexpr std::string_view kPrefix = "limit_hits.";
  for (auto entry = file_info.metadata.begin(); entry != file_info.metadata.end();) {
    const auto count = entry->first.starts_with(kPrefix) ? parse_number<uint64_t>(entry->second) : std::nullopt;
    if (count) count_hits(file_info, entry->first.substr(kPrefix.size()), *count);
    entry = count ? file_info.metadata.erase(entry) : std::next(entry);
  }
}

std::string describe_hits(std::string_view key, uint64_t count, bool is_exact) {
  const auto* words = std::ranges::find(kLimitWords, key, &LimitWords::key);
  const std::string number = fmt::format("{}{}", is_exact ? "" : "at least ", fmt::group_digits(count));
  if (words == kLimitWords.end())
    return fmt::format("the limit `{}` was hit {} times; upgrade opscope to see what this limit means", key, number);
  return fmt::format("{} {} {}", number, count == 1 ? words->one : words->several, words->what_happened);
}

}  // namespace opscope::trace
