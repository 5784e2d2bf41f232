// Helpers for sampled recordings: stats recordings that hold every scope, but only a random sample of the operator
// calls. Most children of a span are missing from such a recording, so self time is unknown.
#pragma once

#include <optional>
#include <span>

#include "trace/model/events.hpp"

namespace opscope::trace {

// Parses the sampled share from a recording's metadata. Returns nullopt if the share is 1, which means every call.
// Throws unless it is above 0 and at most 1.
std::optional<double> parse_sample(std::string_view text, const std::string& path);

// Returns the smallest sampled share among the files, or nullopt if no file is sampled.
std::optional<double> sample_of(std::span<const FileInfo> file_infos);

// Estimates a count or a time for all calls from its value for the sampled share.
uint64_t scale_up(uint64_t sampled, double share);

// Throws if any file is sampled. `user` names the feature that needs self time, such as "a diff", for the message.
void require_self_time(std::span<const FileInfo> file_infos, std::string_view user);

}  // namespace opscope::trace
