// Holds all events of another profiler's file, in 32 bytes each. Such a file lists its events in any order, so they
// must be held and sorted before they can be streamed. Once the table is finished, any thread may replay it.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "importers/table/argument_store.hpp"
#include "trace/model/events.hpp"

namespace opscope::importers {

struct Event {
  enum class Kind : uint8_t {
    kSpan,
    kBegin,  // Becomes kSpan when its end is found.
    kInstant,
    kAllocation,
    kCounter,
    kGap,
    kFlowEnd,
    kFlowEndAtNextSpan,
    kFlowStart,
  };

  int64_t begin_ns = 0;
  int64_t end_ns = 0;  // For a flow, this holds the flow's id.
  uint32_t name = 0;
  Arguments arguments = Arguments::kNone;
  uint32_t order = 0;  // Its place in the file.
  Kind kind = Kind::kSpan;
  trace::Category category = trace::Category::kOther;
  bool cut = false;
  bool aside = false;  // The span must go on an extra lane.

  bool is_span() const { return kind == Kind::kSpan; }
};

struct EndEvent {
  int64_t ns;
  Arguments arguments;
  uint32_t order;
  uint32_t name;  // Most have none.
};

// One end of the arrow that a file draws from a launch to its work.
struct LaunchMark {
  int64_t ns;
  int64_t id;
};

// Ties an event of a row to an item of one of the table's lists. A row's links are sorted by event.
struct Link {
  uint32_t event;
  uint32_t item;

  bool operator<(const Link& other) const { return std::pair(event, item) < std::pair(other.event, other.item); }
};

// The events that the file lists under one process id and thread id.
struct Row {
  std::string pid;
  std::string tid;
  std::string name;
  std::string own_name;   // Set for a stream that keeps the name which the file gave it.
  bool is_thread = true;  // Cleared if the row's spans show that it is a stream.
  FlatArray<Event> events;
  FlatArray<EndEvent> ends;
  FlatArray<LaunchMark> launch_starts;
  FlatArray<LaunchMark> launch_ends;

  // EventTable::finish() fills these.
  trace::Track track;
  uint32_t categories = 0;  // A bit for each category that it has a span of.
  std::vector<Link>
      launches;  // On a stream, each piece of work's launch. On a thread, the launches that each span made.
  std::vector<Link> collectives;

  bool has(trace::Category category) const { return (categories >> static_cast<int>(category) & 1) != 0; }
  bool is_stream() const { return track.kind == trace::Track::Kind::kStream; }
};

// Where an event lies in the table.
struct EventPlace {
  uint32_t row;
  uint32_t event;
};

using trace::StepMark;

class EventTable {
 public:
  // The category is as the file spells it.
  uint32_t name(std::string_view category, std::string_view text);
  uint32_t row(std::string_view pid, std::string_view tid);
  uint32_t next_order();
  void add(uint32_t row, Event event);
  // Takes one of the facts at the end of opscope's own exports, which say what the exported trace was missing.
  void add_export_fact(std::string_view key, std::string_view value);

  // Pairs and sorts the events, and works out the tracks, steps, launches and collectives.
  void finish();
  size_t size_bytes() const;

  std::deque<trace::Name> names;
  std::vector<Row> rows;
  ArgumentStore arguments;
  std::map<std::string, std::string> process_names;  // By pid.
  std::vector<StepMark> steps;
  std::vector<trace::Launch> launches;
  std::unordered_map<uint32_t, EventPlace> syncs_and_copies;  // By the index of their launch.
  std::vector<trace::Collective> collectives;
  trace::Process process;
  trace::FileInfo file_info;
  bool is_export = false;

  int64_t base_ns = 0;               // The wall time of the file's time zero.
  std::optional<int64_t> origin_ns;  // The trace's start in the file's time. No event is earlier.
  int64_t last_ns = 0;

 private:
  Interner category_ids_;
  Interner name_ids_;
  Interner row_ids_;
  Interner pid_ids_;
  uint32_t orders_ = 0;
};

// The stages of EventTable::finish() that have files of their own, in order.
void describe_tracks(EventTable& table);
void link_launches(EventTable& table);
void find_collectives(EventTable& table);

}  // namespace opscope::importers
