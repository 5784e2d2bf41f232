#include "importers/table/replay.hpp"

#include <algorithm>

#include "importers/table/counters_and_allocations.hpp"
#include "importers/table/details_pool.hpp"
#include "importers/table/python_context.hpp"
#include "trace/model/device_call.hpp"
#include "trace/model/lanes.hpp"
#include "trace/model/limit_hits.hpp"

namespace opscope::importers {
namespace {

using trace::Category;

// Spans can nest on this many lanes, and each span is tried on all of them. Further lanes hold one span at a time, so
// they need no search.
constexpr size_t kNestingLanes = 16;

// The state that all rows of one replay share.
struct Playback {
  const EventTable& table;
  trace::Sink& sink;
  int64_t shift_ns;
  trace::FileInfo file_info = table.file_info;
  DetailsPool pool{table.arguments};
  PythonContext context{};
  uint32_t tracks = 0;
  std::vector<std::optional<trace::DeviceCall::Role>> roles{table.names.size()};  // By name, once it is needed.

  trace::DeviceCall::Role role_of(const Event& call) {
    auto& role = roles[call.name];
    if (!role) role = trace::DeviceCall::role_of(table.names[call.name].text);
    return *role;
  }
};

// A kernel, copy or wait never has children: another span that overlaps it on the stream goes on an extra lane.
bool can_hold_spans(Category category) { return category < Category::kKernel || category > Category::kSync; }

class RowReplay {
 public:
  RowReplay(Playback& playback, const Row& row) : playback_(playback), table_(playback.table), row_(row) {}

  void play(const Event& event) {
    if (event.is_span()) return begin(event);
    const int64_t ns = event.begin_ns + playback_.shift_ns;
    if (event.kind == Event::Kind::kCounter) return send_counter_values(table_, event, ns, playback_.sink);
    if (event.kind == Event::Kind::kFlowEndAtNextSpan) return waiting_flows_.push_back(&event);
    close_before(event.begin_ns, true);
    Lane& lane = innermost_lane();
    if (event.kind == Event::Kind::kAllocation) {
      send_allocation(table_, event, ns, announced(lane), playback_.sink);
    } else if (event.kind == Event::Kind::kGap) {
      playback_.sink.gap(announced(lanes_.front()), {ns, event.end_ns + playback_.shift_ns});
    } else if (event.kind == Event::Kind::kInstant) {
      auto parsed = playback_.pool.take(event.arguments);
      playback_.sink.instant(announced(lane), table_.names[event.name], ns, parsed->details);
      playback_.pool.give_back(std::move(parsed));
    } else if (!lane.open.empty()) {
      flow(lane, event, ns);
    }
  }

  void finish() { close_before(trace::Window::kNoEnd, false); }

 private:
  struct Open {
    const Event* event;
    std::unique_ptr<ParsedDetails> parsed;
    trace::Launch launch;  // Unused unless the details point to it.
  };

  struct Lane {
    std::optional<trace::Track> track;
    uint32_t number = 0;
    std::deque<Open> open;
    // The outermost open call of the device's runtime or driver. A call inside it only repeats its dependency.
    const Event* call_event = nullptr;
    trace::DeviceCall outermost_call;
  };

  Lane& lane_at(size_t number) {
    for (size_t next = lanes_.size(); next <= number; ++next)
      lanes_.emplace_back().number = static_cast<uint32_t>(next);
    return lanes_[number];
  }

  const trace::Track& announced(Lane& lane) {
    if (lane.track) return *lane.track;
    trace::Track& track = lane.track.emplace(row_.track);
    track.index = playback_.tracks++;
    track.lane += lane.number;
    playback_.sink.track(track);
    return track;
  }

  size_t nesting_lanes() const { return std::min(lanes_.size(), kNestingLanes); }

  // Something that takes no time, and happens as a span ends, is taken to be inside that span.
  void close_before(int64_t ns, bool is_moment) {
    for (size_t number = 0; number < nesting_lanes(); ++number) {
      for (Lane& lane = lanes_[number]; !lane.open.empty(); end(lane)) {
        const Event& span = *lane.open.back().event;
        if (span.end_ns > ns || (span.end_ns == ns && is_moment)) break;
      }
    }
  }

  Lane& innermost_lane() {
    Lane* best = &lane_at(0);
    for (size_t number = 1; number < nesting_lanes(); ++number) {
      Lane& lane = lanes_[number];
      if (lane.open.empty() || lane.open.back().event->aside) continue;
      if (best->open.empty() || lane.open.back().event > best->open.back().event) best = &lane;
    }
    return *best;
  }

  // Returns the first lane on which the span nests, unless a later lane has an operator that encloses it more tightly.
  Lane& lane_for(const Event& event) {
    Lane* best = nullptr;
    const bool aside = event.aside || (event.category == Category::kSync && has_work_);
    for (size_t number = aside ? 1 : 0; number < kNestingLanes && (best == nullptr || number < lanes_.size());
         ++number) {
      Lane& lane = lane_at(number);
      const Event* around = lane.open.empty() ? nullptr : lane.open.back().event;
      if (around != nullptr && (around->end_ns < event.end_ns || !can_hold_spans(around->category))) continue;
      if (best == nullptr || (around != nullptr && around->category == Category::kOperator &&
                              (best->open.empty() || around > best->open.back().event))) {
        best = &lane;
      }
    }
    return best != nullptr ? *best : lane_at(kNestingLanes + flat_lanes_.place(event.begin_ns, event.end_ns));
  }

  void begin(const Event& event) {
    close_before(event.begin_ns, event.end_ns == event.begin_ns && !row_.is_stream());
    const Lane& holder = innermost_lane();
    Lane& lane = lane_for(event);
    const auto& outer = lane.open.empty() ? holder.open : lane.open;
    const trace::Details& around = outer.empty() ? trace::kNoDetails : outer.back().parsed->details;
    const trace::Name& name = table_.names[event.name];
    Open& open = lane.open.emplace_back(Open{&event, playback_.pool.take(event.arguments), {}});
    playback_.context.enter(name, *open.parsed, around);

    trace::Details& details = open.parsed->details;
    if (const Link* link = next_link(row_.collectives, collectives_, event)) {
      details.collective = &table_.collectives[link->item];
    }
    if (const Link* link = row_.is_stream() ? next_link(row_.launches, launches_, event) : nullptr) {
      open.launch = launch_of(*link);
      details.launch = &open.launch;
    }
    const trace::Track& track = announced(lane);
    const int64_t begin_ns = event.begin_ns + playback_.shift_ns;
    playback_.sink.begin(track, name, begin_ns, details);
    if (details.collective != nullptr) {
      playback_.sink.dependency(track, {begin_ns, trace::CollectiveJoin{details.collective}});
    }
    if (trace::is_device_call(event.category) && lane.call_event == nullptr) {
      lane.outermost_call = trace::DeviceCall(playback_.role_of(event));
      lane.call_event = &event;
    }
    while (const Link* link = next_link(row_.launches, launches_, event)) send_launch(lane, *link);
    for (const Event* waiting : waiting_flows_) flow(lane, *waiting, begin_ns);
    waiting_flows_.clear();
    if (lane.number >= kNestingLanes) end(lane);
  }

  void send_launch(Lane& lane, const Link& link) {
    const trace::Launch launch = launch_of(link);
    playback_.sink.launch(announced(lane), launch);
    const auto place = table_.syncs_and_copies.find(link.item);
    if (place == table_.syncs_and_copies.end()) return;
    if (lane.call_event != nullptr) return lane.outermost_call.add(work_at(place->second));
    trace::DeviceCall unrecorded;
    unrecorded.add(work_at(place->second));
    unrecorded.send(playback_.sink, announced(lane), launch.ns, launch.ns, 0);
  }

  trace::LaunchedWork work_at(EventPlace place) const {
    const Row& stream = table_.rows[place.row];
    const Event& event = stream.events[place.event];
    trace::LaunchedWork work{event.category, table_.names[event.name].text, {stream.track.device, stream.track.stream}};
    if (event.category == Category::kSync) {
      work.awaited_stream = table_.arguments.integer(event.arguments, trace::kAwaitedStreamKey).value_or(-1);
      work.awaited_record = table_.arguments.integer(event.arguments, trace::kAwaitedRecordKey).value_or(-1);
    }
    return work;
  }

  void end(Lane& lane) {
    Open& open = lane.open.back();
    const Event& event = *open.event;
    if (lane.call_event == &event) {
      lane.outermost_call.send(playback_.sink, announced(lane), event.begin_ns + playback_.shift_ns,
                               event.end_ns + playback_.shift_ns, open.parsed->details.correlation);
      lane.call_event = nullptr;
    }
    const bool cut = event.cut || open.parsed->cut;
    playback_.sink.end(announced(lane), {table_.names[event.name], event.begin_ns + playback_.shift_ns,
                                         event.end_ns + playback_.shift_ns, cut, open.parsed->details});
    ++playback_.file_info.spans;
    playback_.file_info.cut += cut ? 1 : 0;
    playback_.pool.give_back(std::move(open.parsed));
    lane.open.pop_back();
  }

  const Link* next_link(const std::vector<Link>& links, size_t& used, const Event& event) const {
    return used < links.size() && &row_.events[links[used].event] == &event ? &links[used++] : nullptr;
  }

  trace::Launch launch_of(const Link& link) const {
    trace::Launch launch = table_.launches[link.item];
    launch.ns += playback_.shift_ns;
    return launch;
  }

  void flow(Lane& lane, const Event& event, int64_t ns) {
    playback_.sink.flow(announced(lane), {table_.names[event.name].text, static_cast<uint64_t>(event.end_ns),
                                          event.kind == Event::Kind::kFlowStart, ns});
  }

  Playback& playback_;
  const EventTable& table_;
  const Row& row_;
  bool has_work_ = row_.has(Category::kKernel) || row_.has(Category::kCopy) || row_.has(Category::kMemset);
  std::deque<Lane> lanes_;
  trace::Lanes flat_lanes_;
  std::vector<const Event*> waiting_flows_;
  size_t launches_ = 0;  // How many of the row's links have been used.
  size_t collectives_ = 0;
};

// Threads that run Python come first, because they hold the forward operators that backward ones refer to.
std::vector<const Row*> in_playing_order(const EventTable& table) {
  std::vector<const Row*> rows;
  for (const Row& row : table.rows) {
    if (!row.events.empty()) rows.push_back(&row);
  }
  // A thread's extra lanes come before the thread, because a sink must know of them while it reads the thread.
  const auto place = [](const Row* row) {
    const trace::Track& track = row->track;
    const bool is_beside_thread = track.kind == trace::Track::Kind::kThread && track.lane > 0;
    return std::tuple(row->is_stream(), track.kind, !is_beside_thread, !row->has(Category::kPython), track.device,
                      track.stream, track.tid, track.lane);
  };
  std::stable_sort(rows.begin(), rows.end(), [&](const Row* a, const Row* b) { return place(a) < place(b); });
  return rows;
}

}  // namespace

trace::FileInfo replay(const EventTable& table, trace::Sink& sink, int64_t offset_ns, const trace::Window& window,
                       const trace::Progress& progress) {
  constexpr size_t kEventsPerProgress = 1 << 16;
  Playback playback{table, sink, offset_ns - table.origin_ns.value_or(0)};
  size_t events = 0;
  size_t played = 0;
  for (const Row& row : table.rows) events += row.events.size();
  for (const Row* row : in_playing_order(table)) {
    RowReplay row_replay(playback, *row);
    for (const Event& event : row->events) {
      if (event.begin_ns + playback.shift_ns > window.to_ns) break;
      row_replay.play(event);
      if (++played % kEventsPerProgress == 0 && progress) {
        progress(static_cast<double>(played) / static_cast<double>(events));
      }
    }
    row_replay.finish();
  }
  for (const StepMark& step : table.steps) sink.step(step.number, step.begin_ns + playback.shift_ns);
  trace::count_hits(playback.file_info, trace::limit::kModuleDepth, playback.context.too_deep_modules());
  return std::move(playback.file_info);
}

}  // namespace opscope::importers
