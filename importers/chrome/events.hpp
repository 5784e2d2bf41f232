// Interprets the events of a Chrome or Kineto file (spans, instants, counters, flows and metadata), and adds them to an
// EventTable.
#pragma once

#include <vector>

#include "importers/json/scanner.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// The fields of one event. The tokens point into the event's text.
struct ChromeEvent {
  Token phase, category, name, pid, tid, ts, dur, id, binding;
  std::vector<std::pair<Token, Token>> arguments;

  // Reads the next event and advances the scanner. Returns false if the event is not a well-formed object.
  bool scan(JsonScanner& original);
  const Token* argument(std::string_view key) const;
};

class ChromeEvents {
 public:
  explicit ChromeEvents(EventTable& table) : table_(table) {}

  void add(const ChromeEvent& event);
  void finish();
  // Whether any object passed to add() looked like a trace event.
  bool has_any() const { return has_any_; }

 private:
  // The begin or the end of an async span. The two are paired by their id, not by nesting.
  struct AsyncMark {
    uint32_t key;
    uint32_t row;
    Event event;
  };

  uint32_t row_of(const ChromeEvent& event);
  uint32_t name_of(const ChromeEvent& event);
  uint32_t end_name_of(const ChromeEvent& event);
  Arguments arguments_of(const ChromeEvent& event);
  void add_metadata(const ChromeEvent& event);
  void add_complete(const ChromeEvent& event, int64_t ns);
  void add_instant(const ChromeEvent& event, int64_t ns);
  bool add_step(const Token* number, int64_t ns);
  void add_counter(const ChromeEvent& event, int64_t ns);
  void add_flow(const ChromeEvent& event, int64_t ns, char phase);
  void add_async(const ChromeEvent& event, int64_t ns, bool begins);
  void pair_async_marks();

  EventTable& table_;
  bool has_any_ = false;
  uint64_t unknown_ = 0;
  std::optional<uint32_t> last_row_;
  Interner async_keys_;
  FlatArray<AsyncMark> async_marks_;
  std::string scratch_;
  std::string other_scratch_;
};

}  // namespace opscope::importers
