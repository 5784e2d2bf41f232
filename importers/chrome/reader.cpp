#include "importers/chrome/reader.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "importers/chrome/events.hpp"
#include "importers/chrome/metadata.hpp"
#include "importers/json/value.hpp"

namespace opscope::importers {
namespace {

// Nearly every event fits in this many bytes, so the scanner seldom reaches the end of the input's window.
constexpr size_t kLookAheadBytes = 16 << 10;
constexpr size_t kSniffedBytes = 4 << 20;
// Each damaged place costs a search for the next event. After this many, the rest of the file is not worth reading.
constexpr uint64_t kMaxDamagedPlaces = 1000;

std::string_view after_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kJsonSpace), text.size()));
}

bool has_key(std::string_view text, std::string_view quoted_key) {
  for (size_t at = 0; (at = text.find(quoted_key, at)) != std::string_view::npos;) {
    if (after_space(text.substr(at += quoted_key.size())).starts_with(':')) return true;
  }
  return false;
}

// Whether the text starts with a comma and another event, as in `, {"ph"`.
bool starts_with_next_event(std::string_view text) {
  text = text.substr(0, 256);
  for (const char expected : {',', '{', '"'}) {
    text = after_space(text);
    if (!text.starts_with(expected)) return false;
    text.remove_prefix(1);
  }
  return is_event_key(text.substr(0, text.find('"')));
}

class ChromeReader {
 public:
  ChromeReader(Input& input, EventTable& table) : input_(input), table_(table), events_(table) {}

  void read() {
    table_.file_info.format = "chrome";
    bool is_whole = true;
    // Files that were joined with cat, or with `cat *.gz`, hold one document after another.
    while (is_whole && (peek() == '[' || peek() == '{')) is_whole = take('[') ? read_events() : read_object();
    if (!has_list_ || (has_items_ && !events_.has_any())) refuse(is_whole);
    if (!is_whole && (met_end_ || is_at_end())) {
      table_.file_info.why_incomplete = "the file is cut short; the events after the cut are missing";
    } else if (peek() != '\0' || !is_whole) {
      table_.file_info.why_incomplete = fmt::format(
          "the file is not JSON from byte {} on; everything after that byte is left out", input_.position());
    }
    if (repaired_ > 0) {
      table_.file_info.warnings.push_back(
          fmt::format("the file is not valid JSON: names in {} of its entries are not escaped, and were read literally",
                      repaired_));
    }
    events_.finish();
  }

 private:
  [[noreturn]] void refuse(bool is_whole) const {
    if (!is_whole && !has_list_) {
      throw Failure("{}: is cut short or damaged before its first event; copy or export it again", input_.path());
    }
    throw Failure("{}: is JSON but not a trace: it has no list of trace events; name a Chrome or Kineto trace",
                  input_.path());
  }

  // Skips white space and returns the next byte, or 0 at the end of the file.
  char peek() {
    for (;;) {
      const bool has_more = input_.require(kLookAheadBytes);
      JsonScanner scanner(input_.window().data());
      const char byte = scanner.peek();
      input_.consume(scanned(scanner));
      if (!input_.window().empty() || !has_more) return byte;
    }
  }

  bool is_at_end() { return peek() == '\0' && input_.window().empty(); }

  bool take(char byte) {
    if (peek() != byte) return false;
    input_.consume(1);
    return true;
  }

  size_t scanned(const JsonScanner& scanner) const {
    return static_cast<size_t>(scanner.position() - input_.window().data());
  }

  // Runs `scan`, and widens the window until the item fits. Returns the item's size in bytes, or 0 if the scan failed.
  template <typename Scan>
  size_t scan_item(Scan scan) {
    constexpr size_t kMaxEscapeBytes = 6;
    for (;;) {
      JsonScanner scanner(input_.window().data());
      const bool is_good = scan(scanner);
      const size_t size = scanned(scanner);
      const size_t left = input_.window().size() - size;
      if (is_good && left > 0) return size;
      if (left > kMaxEscapeBytes || !input_.widen()) return is_good ? size : 0;
    }
  }

  // Reads one value with the slow, forgiving parser. Consumes no input if it fails.
  std::optional<JsonValue> parse_item() {
    ParsedJson parsed = parse_json(input_.window());
    while (parsed.outcome == ParsedJson::Outcome::kNeedsMore && input_.widen()) parsed = parse_json(input_.window());
    if (parsed.outcome == ParsedJson::Outcome::kOverLimit) {
      throw Failure("{}: has {} near byte {}; the file is damaged or not a trace", input_.path(), parsed.limit,
                    input_.position() + parsed.size);
    }
    met_end_ = parsed.outcome == ParsedJson::Outcome::kNeedsMore;
    if (parsed.outcome != ParsedJson::Outcome::kParsed) return std::nullopt;
    input_.consume(parsed.size);
    repaired_ += parsed.repaired ? 1 : 0;
    return std::move(parsed.value);
  }

  bool read_object() {
    take('{');
    while (!take('}')) {
      if (take(',')) continue;
      const std::optional<JsonValue> key = peek() == '"' ? parse_item() : std::nullopt;
      if (!key || !take(':')) return false;
      if (!(key->text == "traceEvents" && take('[') ? read_events() : read_metadata(key->text))) return false;
    }
    return true;
  }

  bool read_metadata(const std::string& key) {
    const char first = peek();
    if (first == ',' || first == '}') return true;
    Token token;
    const size_t size = scan_item([&](JsonScanner& scanner) { return scanner.value(token); });
    if (size > 0 && (first == '[' || first == '{') && !is_structured_metadata(key)) {
      input_.consume(size);
      return true;
    }
    const std::optional<JsonValue> value = parse_item();
    // If the file ends right after a number, the number may have lost digits.
    if (!value || is_at_end()) return false;
    add_file_metadata(table_, key, *value);
    return peek() == ',' || peek() == '}' || peek() == '"' || skip_rest_of_line();
  }

  // Kineto writes each header entry on one line and does not escape the user's text, so reading resumes on the next
  // line.
  bool skip_rest_of_line() {
    const size_t size = input_.window().find('\n');
    if (size == std::string_view::npos) return false;
    input_.consume(size);
    ++repaired_;
    return true;
  }

  bool read_events() {
    has_list_ = true;
    for (char byte = peek(); !input_.window().empty() && damaged_places_ <= kMaxDamagedPlaces; byte = peek()) {
      if (byte != ',' && byte != ']') {
        read_event();
        continue;
      }
      input_.consume(1);
      if (byte == ']') return true;
    }
    return false;
  }

  void read_event() {
    if (const size_t size = scan_item([&](JsonScanner& scanner) { return event_.scan(scanner); })) {
      events_.add(event_);
      input_.consume(size);
      has_items_ |= size > 2;
    } else if (const std::optional<JsonValue> value = parse_item()) {
      const std::string text = value->json().append(Input::kPaddingBytes, '\0');
      JsonScanner scanner(text.data());
      if (event_.scan(scanner)) {
        events_.add(event_);
      } else {
        ++table_.file_info.dropped.damaged;
      }
      has_items_ = true;
    } else {
      skip_to_next_event();
    }
  }

  void skip_to_next_event() {
    const uint64_t from = input_.position();
    do {
      const std::string_view text = input_.window();
      input_.consume(std::min(text.find(',', 1), text.size()));
      input_.require(kLookAheadBytes);
    } while (!input_.window().empty() && !starts_with_next_event(input_.window()));
    ++damaged_places_;
    const bool is_cut = std::exchange(met_end_, false) && input_.window().empty();
    if (!is_cut) table_.file_info.damaged_bytes += input_.position() - from;
  }

  Input& input_;
  EventTable& table_;
  ChromeEvents events_;
  ChromeEvent event_;
  bool has_list_ = false;
  bool has_items_ = false;
  bool met_end_ = false;  // The file ended inside the last item.
  uint64_t repaired_ = 0;
  uint64_t damaged_places_ = 0;
};

}  // namespace

bool starts_as_json(Input& input) {
  while (after_space(input.window()).empty() && input.widen()) {
  }
  const std::string_view text = after_space(input.window());
  return text.starts_with('{') || text.starts_with('[');
}

bool starts_as_chrome_trace(Input& input) {
  if (!starts_as_json(input)) return false;
  if (after_space(input.window()).starts_with('[')) return has_key(input.window(), "\"ph\"");
  // A Kineto file that is cut short in its header also counts as a trace, so that the user is warned about it.
  while (!has_key(input.window(), "\"traceEvents\"") &&
         !(has_key(input.window(), "\"schemaVersion\"") && has_key(input.window(), "\"deviceProperties\""))) {
    if (input.window().size() >= kSniffedBytes || !input.widen()) return false;
  }
  return true;
}

bool may_be_cut_chrome_trace(Input& input) {
  const std::string_view text = after_space(input.window());
  if (text.empty()) return true;
  if (text.size() > kLookAheadBytes || !(text.starts_with('{') || text.starts_with('['))) return false;
  const std::string_view first = text.substr(std::min(text.find_first_not_of("[{ \n\r\t"), text.size()));
  const size_t key_end = first.find('"', 1);
  const std::string_view key = key_end != first.npos ? first.substr(1, key_end - 1) : "";
  const bool fits = first.empty() || (first.starts_with('"') &&
                                      (key_end == first.npos || is_event_key(key) || is_structured_metadata(key) ||
                                       key == "traceEvents" || key == "schemaVersion" || key == "displayTimeUnit"));
  return fits && parse_json(text).outcome == ParsedJson::Outcome::kNeedsMore;
}

void read_chrome(Input& input, EventTable& table) { ChromeReader(input, table).read(); }

}  // namespace opscope::importers
