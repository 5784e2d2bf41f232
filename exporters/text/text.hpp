// Numbers and users' text as people read them. Plain functions: any thread may call them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/wording.hpp"

namespace opscope::exporters {

using analysis::count_of;
using analysis::format_count;
using analysis::format_duration;

// A byte that is not UTF-8 becomes U+FFFD.
std::string valid_utf8(std::string_view text);
// Safe for a terminal: control characters, direction overrides and bytes that are not UTF-8 become escapes.
std::string printable(std::string_view text);
// The terminal columns that printable text takes.
size_t display_width(std::string_view text);
// Quoted if a shell would need it.
std::string shell_word(std::string_view text);

std::string format_size(uint64_t bytes);
std::string format_signed_size(int64_t bytes);

}  // namespace opscope::exporters
