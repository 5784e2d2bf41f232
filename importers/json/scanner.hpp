// The fast path for reading JSON. The scanner finds the tokens of well-formed JSON in place, without copying them, and
// returns false at anything malformed.
//
// No JSON library fits this job. A trace can be gigabytes long, is often cut short, and may hold names whose quotes
// were not escaped. simdjson needs the whole document in memory, at most 4 GB of it, and valid throughout. RapidJSON
// and similar parsers can stream, but cannot go on after the first bad quote. So each event is scanned on its own, and
// the few that fail go to the forgiving parser in importers/json/value.hpp.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/short_text.hpp"
#include "importers/limits.hpp"

namespace opscope::importers {

struct Token {
  // A word is an unquoted value: a number, true, false, null, or a value such as nan or inf that some writers emit. A
  // composite is an array or an object.
  enum class Kind : uint8_t { kMissing, kWord, kString, kEscapedString, kComposite };

  Kind kind = Kind::kMissing;
  std::string_view text;  // Without a string's quotes.

  bool is_string() const { return kind == Kind::kString || kind == Kind::kEscapedString; }
  // Returns the unescaped text. If the token has escapes, the result is stored in `scratch`.
  std::string_view plain(std::string& scratch) const {
    return kind == Kind::kEscapedString ? unescaped(scratch) : text;
  }
  std::string_view unescaped(std::string& scratch) const;
};

constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

constexpr std::array<bool, 256> set_of_bytes(std::string_view bytes) {
  std::array<bool, 256> set{};
  for (const char byte : bytes) set[static_cast<uint8_t>(byte)] = true;
  return set;
}

inline constexpr std::string_view kJsonSpace = " \n\r\t";
inline constexpr auto kSpaceBytes = set_of_bytes(kJsonSpace);
inline constexpr auto kWordBytes = set_of_bytes("0123456789.+-abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
constexpr bool is_json_space(char byte) { return kSpaceBytes[static_cast<uint8_t>(byte)]; }
constexpr bool is_word_byte(char byte) { return kWordBytes[static_cast<uint8_t>(byte)]; }

// Returns the length of the escape sequence at the start of `text`, or 0 if there is no valid one.
size_t escape_size(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);
// Like parse_integer(), but also accepts an integer written as a float (4.0 or 4e0), as JavaScript and pandas may do.
std::optional<int64_t> parse_whole_number(std::string_view text);
std::optional<double> parse_real(std::string_view text);
// Parses microseconds and returns nanoseconds, or nullopt if the text is no number or is out of range. The result is
// exact, whereas a double cannot hold a time since 1970 to the nanosecond.
std::optional<int64_t> parse_microseconds(std::string_view text);

class JsonScanner {
 public:
  // The text must be followed by Input::kPaddingBytes of zeros.
  explicit JsonScanner(const char* text) : at_(text) {}

  const char* position() const { return at_; }

  char peek() {
    while (is_json_space(*at_)) ++at_;
    return *at_;
  }

  bool take(char byte) {
    if (peek() != byte) return false;
    ++at_;
    return true;
  }

  bool value(Token& token) {
    const char first = peek();
    if (first == '"') return string(token);
    const char* const start = at_;
    token.kind = first == '[' || first == '{' ? Token::Kind::kComposite : Token::Kind::kWord;
    if (token.kind == Token::Kind::kWord) {
      while (is_word_byte(*at_)) ++at_;
    } else {
      const auto [end, is_whole] = skip_composite(at_);
      at_ = end;
      if (!is_whole) return false;
    }
    token.text = {start, static_cast<size_t>(at_ - start)};
    return at_ != start;
  }

  // Scans an object, and calls `member(key)` for each member. The callback must consume the member's value.
  template <typename Member>
  bool object(Member member) {
    if (!take('{')) return false;
    Token key;
    while (peek() == '"') {
      if (!string(key) || !take(':') || !member(key)) return false;
      if (!take(',')) break;
    }
    return take('}');
  }

 private:
  // Moves to the next quote, backslash or control character, eight bytes at a time.
  void skip_plain_text() {
    static_assert(std::endian::native == std::endian::little);
    constexpr uint64_t kOnes = 0x0101010101010101;
    for (;; at_ += sizeof(uint64_t)) {
      const auto word = word_at<uint64_t>(at_);
      // Flipping bit 1 puts the quote just above the control characters, so that one subtraction finds them all.
      const uint64_t found =
          (((word ^ kOnes * 2) - kOnes * 0x21) | ((word ^ kOnes * '\\') - kOnes)) & ~word & kOnes << 7;
      if (found != 0) {
        at_ += std::countr_zero(found) / 8;
        return;
      }
    }
  }

  bool string(Token& token) {
    const char* const start = ++at_;
    token.kind = Token::Kind::kString;
    for (skip_plain_text(); *at_ != '"'; skip_plain_text()) {
      const size_t size = escape_size({at_, 6});
      if (size == 0) return false;
      at_ += size;
      token.kind = Token::Kind::kEscapedString;
    }
    token.text = {start, static_cast<size_t>(at_++ - start)};
    return token.text.size() <= kMaxStringBytes;
  }

  // Skips an array or object, checking only its strings and its depth: code that needs the contents parses them later.
  // Returns the position at which it stopped, and whether the value was complete.
  static std::pair<const char*, bool> skip_composite(const char* start);

  const char* at_;
};

}  // namespace opscope::importers
