// A slow but forgiving JSON parser that builds a tree. It is used for small values, and for events that the scanner
// could not read. It accepts strings that were written without escapes, stray commas and missing values.
//
// The parser first lets every unescaped quote end a string. If the text is malformed when read that way, it tries
// again, and lets a quote end a string only where the text after the quote looks like the rest of the JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/details.hpp"

namespace opscope::importers {

struct JsonValue {
  enum class Kind : uint8_t { kWord, kString, kArray, kObject };

  Kind kind = Kind::kWord;
  std::string key{};   // Set only for a member of an object.
  std::string text{};  // The content of a string, or of a word (an unquoted value such as a number).
  std::vector<JsonValue> items{};

  // Both return an empty word if there is no such member or item.
  const JsonValue& operator[](std::string_view name) const;
  const JsonValue& at(size_t index) const;
  std::optional<int64_t> integer() const;

  // Returns the value as valid JSON in UTF-8, with a space after each comma and colon.
  std::string json() const;
  trace::Argument as_argument(std::string name) const;
};

struct ParsedJson {
  enum class Outcome : uint8_t { kParsed, kMalformed, kNeedsMore, kOverLimit };

  Outcome outcome = Outcome::kParsed;
  JsonValue value;
  size_t size = 0;        // How many bytes of the text were consumed.
  bool repaired = false;  // True if the value held a string that was not properly escaped.
  std::string limit;      // With kOverLimit, describes the limit that was exceeded.
};

// Parses the value at the start of the text.
ParsedJson parse_json(std::string_view text);
// Parses all of `text`. If it is not JSON, returns a string value that holds the text.
JsonValue json_from(std::string_view text);

// Whether `key` is one of the standard keys of an event in Chrome's trace format.
bool is_event_key(std::string_view key);

}  // namespace opscope::importers
