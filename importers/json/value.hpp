// The slow and forgiving way through JSON, for small values and for events that the scanner gave up on. It takes
// strings that were written without escapes, stray commas and missing values. Any thread may call it.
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
  std::string key{};   // If it is a member of an object.
  std::string text{};  // Of a word or a string.
  std::vector<JsonValue> items{};

  // An empty word if there is no such member or item.
  const JsonValue& operator[](std::string_view name) const;
  const JsonValue& at(size_t index) const;
  std::optional<int64_t> integer() const;

  // Valid JSON in UTF-8, with a space after each comma and colon.
  std::string json() const;
  trace::Argument as_argument(std::string name) const;
};

struct ParsedJson {
  enum class Outcome : uint8_t { kParsed, kMalformed, kNeedsMore, kOverLimit };

  Outcome outcome = Outcome::kParsed;
  JsonValue value;
  size_t size = 0;      // Of the text that it took.
  bool mended = false;  // A string in it was not escaped.
  std::string limit;    // The one that it is over.
};

// Parses the value at the start of the text.
ParsedJson parse_json(std::string_view text);
// Parses a whole text. If that is not JSON, the result is a string that holds it.
JsonValue json_from(std::string_view text);

// Whether Chrome's format gives the key a meaning in an event.
bool is_event_key(std::string_view key);

}  // namespace opscope::importers
