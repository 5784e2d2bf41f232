#include "exporters/text/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "base/text.hpp"

namespace opscope::exporters {
namespace {

bool changes_layout(char32_t code) {
  return (code >= 0x80 && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text);
    out += character.valid ? text.substr(0, character.size) : "\xef\xbf\xbd";
    text.remove_prefix(character.size);
  }
  return out;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [code, size, valid] = first_character(text);
    if (!valid || code < 0x20 || code == 0x7f) {
      out += fmt::format("\\x{:02x}", static_cast<uint32_t>(code));
    } else if (changes_layout(code)) {
      out += fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      out += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  return out;
}

size_t display_width(std::string_view text) {
  // Switch the locale for this thread and this call only, because this code can run inside the user's job.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  size_t width = 0;
  while (!text.empty()) {
    const Character character = first_character(text);
    const int columns = wcwidth(static_cast<wchar_t>(character.code));
    width += columns < 0 ? 1 : static_cast<size_t>(columns);
    text.remove_prefix(character.size);
  }
  uselocale(before);
  return width;
}

std::string fit_lines(std::string_view text, size_t width) {
  std::string fitted;
  for (const std::string& line : split(text, '\n')) {
    std::string_view kept = clip_text(line, 4 * width);
    const bool is_too_wide = display_width(line) > width;
    while (is_too_wide && !kept.empty() && display_width(kept) >= width) kept = clip_text(kept, kept.size() - 1);
    fitted.append(is_too_wide ? kept : line).append(is_too_wide ? "\u2026\n" : "\n");
  }
  return fitted;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("/._-+=:,@%").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return std::string(text);
  std::string out = "'";
  for (const char c : printable(text)) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

std::string format_signed_size(int64_t bytes) {
  return bytes < 0 ? "-" + format_size(0 - static_cast<uint64_t>(bytes)) : format_size(static_cast<uint64_t>(bytes));
}

}  // namespace opscope::exporters
