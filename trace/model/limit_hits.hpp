// Counts how often one of opscope's fixed limits truncated or left out some detail, and words the warnings about it.
// (Whole spans that were lost are counted in Dropped.) The job stores its counts in the recording's metadata (see
// hooks/limit_hits.hpp), and the reading side adds its own.
#pragma once

#include <string>
#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::trace {

// The keys of the limits that can be hit while a file is read.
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

// Adds `count` to the file's hits of the limit `key`. A count of 0 adds no entry.
void count_hits(FileInfo& file_info, std::string_view key, uint64_t count);
// Moves the counts that the job stored from `file_info.metadata` to `file_info.limit_hits`.
void take_recorded_hits(FileInfo& file_info);
// Returns a sentence such as "512 operators got no Python stack, because ...". Unless `is_exact`, it starts with "at
// least".
std::string describe_hits(std::string_view key, uint64_t count, bool is_exact);

}  // namespace opscope::trace
