// Small helpers for strings that may hold any bytes. None depends on the job's locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

constexpr bool mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }
inline bool mentions_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) { return mentions(text, part); });
}

// Returns nullopt unless the whole text is a number of this type.
template <typename Number, typename... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Changes only the ASCII letters.
std::string lower_case(std::string_view text);

// A trailing separator does not add an empty part.
std::vector<std::string> split(std::string_view text, char separator);

struct Character {
  char32_t code;
  size_t size;
  bool valid;  // If false, `code` is the single byte that is not valid UTF-8.
};

// Decodes the first UTF-8 character. `text` must not be empty.
Character first_character(std::string_view text);

void append_utf8(std::string& out, char32_t code);

// Cuts text to at most `size` bytes, and not in the middle of a UTF-8 character.
std::string_view clip_text(std::string_view text, size_t size) noexcept;

}  // namespace opscope
