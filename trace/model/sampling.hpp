// Stats recordings that hold a random sample of the operator calls, and every scope. A span's children are mostly
// unseen in one, so no self time is known. Plain functions: any thread may call them.
#pragma once

#include <optional>
#include <span>

#include "trace/model/events.hpp"

namespace opscope::trace {

// From a recording's metadata. Nothing if that is every call, and throws if it is no share.
std::optional<double> parse_sample(std::string_view text, const std::string& path);

// The smallest sample of these files. Nothing if none is sampled.
std::optional<double> sample_of(std::span<const FileInfo> file_infos);

// A count or a time of all calls, from that of a share of them.
uint64_t scale_up(uint64_t sampled, double share);

// Throws if a file is sampled. `user` is what needs the self time.
void require_self_time(std::span<const FileInfo> file_infos, std::string_view user);

}  // namespace opscope::trace
