// Formats sizes, and makes text from a trace safe to show. Names in a trace can hold any bytes. Plain functions: any
// thread may call them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/wording.hpp"

namespace opscope::exporters {

using analysis::count_of;
using analysis::format_count;
using analysis::format_duration;
using analysis::format_size;

// Replaces each byte that is not valid UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);
// Makes text safe for a terminal, by escaping control characters, direction overrides and invalid UTF-8.
std::string printable(std::string_view text);
// Returns how many terminal columns the text takes. The text must be printable.
size_t display_width(std::string_view text);
// Shortens each line that is wider than `width` columns. The text must be printable, except for its line ends.
std::string fit_lines(std::string_view text, size_t width);

// Returns the text as one word of a shell command, quoted if necessary.
std::string shell_word(std::string_view text);

std::string format_signed_size(int64_t bytes);

}  // namespace opscope::exporters
