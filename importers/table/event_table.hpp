// All events of another profiler's file, in 32 bytes each. Such a file lists them in any order, so they must be held
// and sorted before they can be streamed. A reader fills it on one thread and finishes it; then any may replay it.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "importers/table/argument_store.hpp"
#include "trace/model/events.hpp"

namespace opscope::importers {

struct Event {
  enum class Kind : uint8_t {
    kSpan,
    kBegin,  // Until it is paired.
    kInstant,
    kAllocation,
    kCounter,
    kGap,
    kFlowEnd,
    kFlowEndAtNextSpan,
    kFlowStart,
  };

  int64_t begin_ns = 0;
  int64_t end_ns = 0;  // Of a flow, its id.
  uint32_t name = 0;
  Arguments arguments = Arguments::kNone;
  uint32_t order = 0;  // Its place in the file.
  Kind kind = Kind::kSpan;
  trace::Category category = trace::Category::kOther;
  bool cut = false;
  bool aside = false;  // It must keep off the first lane.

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

// What the file has under one process id and thread id.
struct Row {
  std::string pid;
  std::string tid;
  std::string name;
  bool is_thread = true;  // Unless its spans show it to be a stream.
  FlatArray<Event> events;
  FlatArray<EndEvent> ends;
  FlatArray<LaunchMark> launch_starts;
  FlatArray<LaunchMark> launch_ends;

  // Finishing fills these.
  trace::Track track;
  uint32_t categories = 0;     // A bit for each category that it has a span of.
  std::vector<Link> launches;  // On a stream, of each piece of work; on a thread, made by each span.
  std::vector<Link> collectives;

  bool has(trace::Category category) const { return (categories >> static_cast<int>(category) & 1) != 0; }
  bool is_stream() const { return track.kind == trace::Track::Kind::kStream; }
};

using trace::StepMark;

class EventTable {
 public:
  // The category is as the file spells it.
  uint32_t name(std::string_view category, std::string_view text);
  uint32_t row(std::string_view pid, std::string_view tid);
  uint32_t next_order();
  void add(uint32_t row, Event event);
  // One of the facts that opscope's own exports end with, which tell what their trace lacked.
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

// The steps of finishing that have files of their own, in order.
void describe_tracks(EventTable& table);
void link_launches(EventTable& table);
void find_collectives(EventTable& table);

}  // namespace opscope::importers
