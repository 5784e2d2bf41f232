#include "importers/json/scanner.hpp"

#include <cmath>

#include "base/text.hpp"
#include "importers/json/unicode.hpp"

namespace opscope::importers {
namespace {

constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapedBytes = "\"\\/\b\f\n\r\t";

// Returns the UTF-16 code unit of the "\uXXXX" at the start of the text.
std::optional<uint32_t> escaped_unit(std::string_view text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  return parse_number<uint32_t>(text.substr(2, 4), 16);
}

// Appends the leading digits of `text` to `number`, and returns how many there were.
size_t take_digits(std::string_view text, uint64_t& number) {
  size_t at = 0;
  for (; at < text.size() && is_digit(text[at]); ++at) number = number * 10 + static_cast<uint64_t>(text[at] - '0');
  return at;
}

// The slow path, for signs, exponents and extra digits. A long double has a mantissa of at least 64 bits, so it keeps
// every nanosecond.
std::optional<int64_t> parse_unusual_microseconds(std::string_view text) {
  const long double ns = parse_number<long double>(text).value_or(NAN) * 1000;
  return ns >= kEarliestNs && ns <= kLatestNs ? std::optional<int64_t>(std::llround(ns)) : std::nullopt;
}

}  // namespace

[[gnu::noinline]] size_t escape_size(std::string_view text) {
  if (text.size() < 2 || text[0] != '\\') return 0;
  if (kEscapeLetters.find(text[1]) != std::string_view::npos) return 2;
  return escaped_unit(text) ? 6 : 0;
}

std::string_view Token::unescaped(std::string& scratch) const {
  scratch.clear();
  for (std::string_view rest = text; !rest.empty();) {
    size_t size = escape_size(rest);
    if (size == 0) {
      scratch += rest[size++];
    } else if (size == 2) {
      scratch += kEscapedBytes[kEscapeLetters.find(rest[1])];
    } else {
      const uint32_t unit = escaped_unit(rest).value_or(0);
      const uint32_t next = escaped_unit(rest.substr(size)).value_or(0);
      const bool is_pair = is_high_surrogate(unit) && is_low_surrogate(next);
      append_code_point(scratch, is_pair ? join_surrogates(unit, next) : unit);
      if (is_pair) size *= 2;
    }
    rest.remove_prefix(size);
  }
  return scratch;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  constexpr size_t kMaxSafeDigits = 18;
  uint64_t number = 0;
  if (text.empty() || text.size() > kMaxSafeDigits || text[0] == '-') return parse_number<int64_t>(text);
  return take_digits(text, number) == text.size() ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}

std::optional<int64_t> parse_whole_number(std::string_view text) {
  if (const auto number = parse_integer(text)) return number;
  const long double real = parse_number<long double>(text).value_or(NAN);
  return std::abs(real) < 0x1p63L && real == std::trunc(real) ? std::optional(static_cast<int64_t>(real))
                                                              : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) { return parse_number<double>(text); }

std::optional<int64_t> parse_microseconds(std::string_view text) {
  constexpr size_t kMaxWholeDigits = 16;
  uint64_t ns = 0;
  size_t at = take_digits(text, ns);
  if (at == 0 || at > kMaxWholeDigits) return parse_unusual_microseconds(text);
  if (at < text.size() && text[at++] != '.') return parse_unusual_microseconds(text);
  for (int place = 0; place < 3; ++place) {
    ns = ns * 10 + (at < text.size() && is_digit(text[at]) ? static_cast<uint64_t>(text[at++] - '0') : 0);
  }
  if (at < text.size() || ns > kLatestNs) return parse_unusual_microseconds(text);
  return static_cast<int64_t>(ns);
}

[[gnu::flatten, gnu::noinline]] std::pair<const char*, bool> JsonScanner::skip_composite(const char* start) {
  JsonScanner scanner(start);
  const char*& at = scanner.at_;
  Token text;
  for (size_t depth = 0;;) {
    const char byte = *at;
    if (byte == '"') {
      const char next = scanner.string(text) ? scanner.peek() : '\0';
      if (next != ',' && next != ']' && next != ':' && next != '}') return {at, false};
      continue;
    }
    if (byte == '\0') return {at, false};
    ++at;
    // Braces and brackets differ only in bit 0x20, so one comparison matches both.
    if ((byte | 0x20) == '{' && ++depth > kMaxNesting) return {at, false};
    if ((byte | 0x20) == '}' && --depth == 0) return {at, true};
  }
}

}  // namespace opscope::importers
