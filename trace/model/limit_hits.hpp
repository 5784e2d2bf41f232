// Counts of what a fixed limit cut or left out, other than whole spans, and the words for them. A job stores its counts
// as metadata (see hooks/limit_hits.hpp), and a reader adds its own. Any thread may call these.
#pragma once

#include <string>
#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::trace {

// The keys of the limits that a reader can hit.
namespace limit {
inline constexpr std::string_view kStackDepth = "stack_depth";
inline constexpr std::string_view kModuleDepth = "module_depth";
inline constexpr std::string_view kLongText = "long_text";
inline constexpr std::string_view kShapeValues = "shape_values";
inline constexpr std::string_view kShapeDepth = "shape_depth";
inline constexpr std::string_view kCollectives = "collectives";
inline constexpr std::string_view kMetadata = "metadata";
inline constexpr std::string_view kStatsNames = "stats_names";
inline constexpr std::string_view kExplainNames = "explain_names";
inline constexpr std::string_view kBeforeExport = "before_export";
}  // namespace limit

// Does nothing for a count of 0.
void count_hits(FileInfo& file_info, std::string_view key, uint64_t count);
// Moves the job's counts out of the report's metadata.
void take_recorded_hits(FileInfo& file_info);
// As in "operators with no Python stack, because ...: at least 512".
std::string describe_hits(std::string_view key, uint64_t count, bool is_exact);

}  // namespace opscope::trace
