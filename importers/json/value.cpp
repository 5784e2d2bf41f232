#include "importers/json/value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/json_string.hpp"
#include "importers/json/scanner.hpp"

namespace opscope::importers {
namespace {

// These bound the memory and the time that one value can cost.
constexpr size_t kMaxJsonNodes = 1 << 20;
constexpr size_t kMaxUnescapedBytes = 16 << 10;
constexpr size_t kMaxGuessedKeyBytes = 64;

class ForgivingParser {
 public:
  // If `guesses` is true, a quote ends a string only where can_end() accepts the text after it.
  ForgivingParser(std::string_view text, bool guesses) : text_(text), guesses_(guesses) {}

  ParsedJson parse() {
    if (!value(result_.value, Place::kEvent, 0)) {
      result_.outcome = !result_.limit.empty() ? ParsedJson::Outcome::kOverLimit
                        : saw_end_             ? ParsedJson::Outcome::kNeedsMore
                                               : ParsedJson::Outcome::kMalformed;
    }
    result_.size = at_;
    return std::move(result_);
  }

 private:
  enum class Place : uint8_t { kKey, kEvent, kObject, kArray };

  // Moves `at` past any white space and returns the byte there, or 0 at the end of the text.
  char look(size_t& at) {
    while (at < text_.size() && is_json_space(text_[at])) ++at;
    saw_end_ |= at >= text_.size();
    return at < text_.size() ? text_[at] : '\0';
  }

  bool take(size_t& at, char byte) {
    if (look(at) != byte) return false;
    ++at;
    return true;
  }

  bool over_limit(std::string limit) {
    result_.limit = std::move(limit);
    return false;
  }

  bool value(JsonValue& out, Place place, size_t depth) {
    if (depth > kMaxNesting) return over_limit(fmt::format("nesting deeper than the limit of {}", kMaxNesting));
    if (++nodes_ > kMaxJsonNodes) return over_limit(fmt::format("more values than the limit of {}", kMaxJsonNodes));
    if (take(at_, '{')) return members(out, depth);
    if (take(at_, '[')) return items(out, depth);
    if (take(at_, '"')) {
      out.kind = JsonValue::Kind::kString;
      return string(out.text, place);
    }
    while (at_ < text_.size() && is_word_byte(text_[at_])) out.text += text_[at_++];
    const bool is_member = depth > 0 && place != Place::kArray;
    if (out.text.empty() && is_member && (look(at_) == ',' || look(at_) == '}')) out.text = "null";
    return !out.text.empty();
  }

  bool members(JsonValue& out, size_t depth) {
    out.kind = JsonValue::Kind::kObject;
    do {
      if (!take(at_, '"')) continue;
      JsonValue& member = out.items.emplace_back();
      if (!string(member.key, Place::kKey) || !take(at_, ':')) return false;
      if (!value(member, depth == 0 ? Place::kEvent : Place::kObject, depth + 1)) return false;
    } while (take(at_, ','));
    return take(at_, '}');
  }

  bool items(JsonValue& out, size_t depth) {
    out.kind = JsonValue::Kind::kArray;
    do {
      if (look(at_) != ']' && !value(out.items.emplace_back(), Place::kArray, depth + 1)) return false;
    } while (take(at_, ','));
    return take(at_, ']');
  }

  // Whether the text at `at` can follow the closing quote of a string in this place. `balanced` is false if the string
  // holds an odd number of quotes so far, in which case it probably continues.
  bool can_end(size_t at, Place place, bool balanced) {
    if (place == Place::kKey) return take(at, ':');
    if (take(at, place == Place::kArray ? ']' : '}')) {
      if (place != Place::kEvent) return take(at, ',') || take(at, '}') || take(at, ']');
      return take(at, ',') ? take(at, '{') || look(at) == '\0' : take(at, ']') || look(at) == '\0';
    }
    if (!take(at, ',')) return false;
    if (place == Place::kArray) return look(at) == '"' || look(at) == '[' || is_digit(look(at));
    if (!take(at, '"')) return false;
    const std::string_view rest = text_.substr(at, kMaxGuessedKeyBytes);
    const std::string_view key = rest.substr(0, rest.find('"'));
    at += key.size() + 1;
    return take(at, ':') && (place != Place::kEvent || balanced || is_event_key(key));
  }

  bool string(std::string& out, Place place) {
    const size_t start = at_;
    size_t quotes = 0;
    bool is_raw = false;  // Set once the string proves to be unescaped. Its backslashes are then literal.
    for (; at_ < text_.size(); ++at_) {
      if (at_ - start > kMaxStringBytes) {
        return over_limit(fmt::format("a string longer than the limit of {} MiB", kMaxStringBytes >> 20));
      }
      if (quotes > 0 && at_ - start > kMaxUnescapedBytes) return false;
      if (text_[at_] == '"') {
        if (!guesses_ || can_end(at_ + 1, place, quotes % 2 == 0)) break;
        ++quotes;
        is_raw = true;
      } else if (text_[at_] == '\\') {
        const size_t size = is_raw ? 0 : escape_size(text_.substr(at_));
        const bool ends = guesses_ && text_.substr(at_).starts_with("\\\"") && can_end(at_ + 2, place, false);
        is_raw = size == 0 || ends;
        if (!is_raw) at_ += size - 1;
      } else if (static_cast<uint8_t>(text_[at_]) < ' ') {
        result_.repaired = true;
      }
    }
    if (at_ == text_.size()) return take(at_, '"');
    std::string scratch;
    out = Token{is_raw ? Token::Kind::kString : Token::Kind::kEscapedString, text_.substr(start, at_++ - start)}.plain(
        scratch);
    result_.repaired |= is_raw;
    return true;
  }

  std::string_view text_;
  bool guesses_;
  size_t at_ = 0;
  size_t nodes_ = 0;
  bool saw_end_ = false;
  ParsedJson result_;
};

bool is_json_word(std::string_view word) {
  if (word == "true" || word == "false" || word == "null") return true;
  if (!parse_real(word)) return false;
  if (word.starts_with('-')) word.remove_prefix(1);
  const size_t point = word.find('.');
  return is_digit(word[0]) && !(word.size() > 1 && word[0] == '0' && is_digit(word[1])) &&
         (point == std::string_view::npos || (point + 1 < word.size() && is_digit(word[point + 1])));
}

void append_json(std::string& out, const JsonValue& value) {
  if (value.kind == JsonValue::Kind::kWord && is_json_word(value.text)) {
    out += value.text;
  } else if (value.kind == JsonValue::Kind::kWord || value.kind == JsonValue::Kind::kString) {
    append_json_string(out, value.text);
  } else {
    const bool is_object = value.kind == JsonValue::Kind::kObject;
    out += is_object ? '{' : '[';
    for (const JsonValue& item : value.items) {
      if (&item != value.items.data()) out += ", ";
      if (is_object) {
        append_json_string(out, item.key);
        out += ": ";
      }
      append_json(out, item);
    }
    out += is_object ? '}' : ']';
  }
}

}  // namespace

const JsonValue& JsonValue::operator[](std::string_view name) const {
  const auto found = std::find_if(items.begin(), items.end(), [&](const JsonValue& item) { return item.key == name; });
  return at(static_cast<size_t>(found - items.begin()));
}

const JsonValue& JsonValue::at(size_t index) const {
  static const JsonValue missing;
  return index < items.size() ? items[index] : missing;
}

std::optional<int64_t> JsonValue::integer() const { return parse_whole_number(text); }

std::string JsonValue::json() const {
  std::string out;
  append_json(out, *this);
  return out;
}

trace::Argument JsonValue::as_argument(std::string name) const {
  if (kind == Kind::kArray || kind == Kind::kObject) return {std::move(name), trace::JsonText{json()}};
  if (kind == Kind::kWord) {
    if (text == "true" || text == "false") return {std::move(name), text == "true"};
    if (const auto number = parse_integer(text)) return {std::move(name), *number};
    if (const auto number = parse_real(text); number && std::isfinite(*number)) return {std::move(name), *number};
  }
  return {std::move(name), text};
}

ParsedJson parse_json(std::string_view text) {
  ParsedJson parsed = ForgivingParser(text, false).parse();
  if (parsed.outcome == ParsedJson::Outcome::kMalformed) return ForgivingParser(text, true).parse();
  return parsed;
}

JsonValue json_from(std::string_view text) {
  ParsedJson parsed = parse_json(text);
  if (parsed.outcome == ParsedJson::Outcome::kParsed && parsed.size == text.size()) return std::move(parsed.value);
  return {.kind = JsonValue::Kind::kString, .text = std::string(text)};
}

bool is_event_key(std::string_view key) {
  constexpr std::array<std::string_view, 11> kKeys{"ph",  "cat",  "name", "pid", "tid", "ts",
                                                   "dur", "args", "id",   "s",   "bp"};
  return std::find(kKeys.begin(), kKeys.end(), key) != kKeys.end();
}

}  // namespace opscope::importers
