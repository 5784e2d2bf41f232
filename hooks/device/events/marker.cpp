#include "hooks/device/events/marker.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "hooks/device/events/devices.hpp"
#include "recording/write/gate.hpp"
#include "recording/write/thread_names.hpp"

namespace opscope::hooks {
namespace {

constexpr size_t kMaxPlacesOfAnOperator = 64;

bool is_same_place(Place a, Place b) { return a.type == b.type && a.index == b.index; }

}  // namespace

EventMarker::EventMarker(const EventBackend& backend) : backend_(backend), tid_(recording::current_tid()) {}

EventMarker::~EventMarker() {
  while (!frames_.empty()) close_innermost(false);
}

void EventMarker::begin(const ObservedCall& observed, EventRules rules) {
  const Call& call = observed.call;
  if (!observed.dispatched && (call.is_scope || !rules.only_top)) return;
  while (observed.outermost && !frames_.empty() && frames_.back().kind != Kind::kKernel) close_innermost(false);
  if (!observed.dispatched) {
    keyed_name_ = call.name();
    return open({Kind::kKeyed, call.function, keyed_name_, OperatorWork::kComposite}, rules);
  }
  open({Kind::kDispatched, call.function, call.name(), work_of(call)}, rules);
  if (frames_.back().work != OperatorWork::kOwn) return;
  for_each_place(call.function, false, [&](Place place) { cover(place, frames_.size()); });
}

void EventMarker::end(const ObservedCall& observed) {
  const void* function = observed.call.function;
  if (!unwind_to(function)) return;
  const size_t index = frames_.size() - 1;
  if (frames_[index].work == OperatorWork::kOwn) {
    for_each_place(function, true, [&](Place place) { check_covered(place); });
  } else if (frames_[index].work == OperatorWork::kAllocation) {
    const bool is_to_be_filled = index > 0 && frames_[index - 1].work == OperatorWork::kOwn;
    for_each_place(function, true, [&](Place place) { cover(place, is_to_be_filled ? index : 0); });
  }
  close_innermost(true);
}

void EventMarker::hidden(const ObservedCall& observed) {
  abandon_cut();
  if (frames_.empty() || work_of(observed.call) != OperatorWork::kOwn) return;
  for_each_place(observed.call.function, false, [&](Place place) { cover(place, frames_.size()); });
}

void EventMarker::begin_kernel(const void* key, std::string_view name, bool has_span, EventRules rules) {
  abandon_cut();
  if (has_span) open({Kind::kKernel, key, name, OperatorWork::kOwn}, rules);
  if (frames_.empty()) return;
  const auto type = event_devices::first_type();
  const auto place = type ? event_devices::resolve(backend_, {{*type, -1}, false}) : std::nullopt;
  if (!place) return count_untimed(Untimed::kUnforeseen);
  cover(*place, frames_.size());
}

void EventMarker::end_kernel(const void* key) {
  if (unwind_to(key)) close_innermost(true);
}

void EventMarker::open(Frame frame, EventRules rules) {
  frame.is_timed = frames_.empty() || rules.times_nested;
  if (frame.is_timed) frame.began = recording::read_ticks();
  frames_.push_back(frame);
}

// Closes the frames inside the one with this key. Returns false if there is no such frame.
bool EventMarker::unwind_to(const void* key) {
  if (std::none_of(frames_.rbegin(), frames_.rend(), [&](const Frame& at) { return at.key == key; })) return false;
  while (frames_.back().key != key) close_innermost(false);
  return true;
}

// Closes the frames whose spans a disable has cut. Such a span gets no end, so this asks the writer which spans are
// still open.
void EventMarker::abandon_cut() {
  size_t live = frames_.size();
  if (live == 0) return;
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t /*epoch*/) {
    const auto is_live = [&](const Frame& frame) {
      return frame.kind == Kind::kKernel || writer.is_in_operator(frame.kind == Kind::kKeyed);
    };
    while (live > 0 && !is_live(frames_[live - 1])) --live;
  });
  while (frames_.size() > live) close_innermost(false);
}

void EventMarker::close_innermost(bool has_ended) {
  frames_.pop_back();
  const auto is_closing = [&](const Mark& mark) { return mark.frame >= frames_.size(); };
  for (Mark& mark : marks_) {
    if (!is_closing(mark) || !mark.timer) continue;
    has_ended ? mark.timer->end(std::move(mark.pair)) : mark.timer->lose(std::move(mark.pair), Untimed::kUnfinished);
  }
  std::erase_if(marks_, is_closing);
}

// Only aten:: operators are classified, because only they are known to follow their schema and to keep their name's
// address.
OperatorWork EventMarker::work_of(const Call& call) {
  if (!std::string_view(call.name()).starts_with("aten::")) return OperatorWork::kOwn;
  const auto [at, is_new] = works_.try_emplace(call.name());
  if (is_new) at->second = backend_.classify(call.function);
  return at->second;
}

template <typename Visit>
void EventMarker::for_each_place(const void* function, bool of_outputs, Visit visit) const {
  std::array<PlaceUse, kMaxPlacesOfAnOperator> uses;
  const size_t count = backend_.find_places(function, of_outputs, uses.data(), uses.size());
  for (const PlaceUse use : std::span(uses).first(count)) {
    if (const auto place = event_devices::resolve(backend_, use)) visit(*place);
  }
}

// For each of the outermost `frames` frames that is timed, begins a pair on the current stream, unless it has one
// there.
void EventMarker::cover(Place place, size_t frames) {
  int64_t stream = 0;
  if (frames == 0 || backend_.current_stream(place, &stream) != EventOutcome::kDone) return;
  uint64_t outer_serial = 0;
  for (size_t frame = 0; frame < frames && frames_[frame].is_timed; ++frame) {
    auto mark = std::ranges::find_if(marks_, [&](const Mark& at) {
      return at.frame == frame && is_same_place(at.place, place) && at.pair.stream == stream;
    });
    if (mark == marks_.end()) {
      EventPair pair{.stream = stream,
                     .outer_serial = outer_serial,
                     .name = std::string(frames_[frame].name),
                     .tid = tid_,
                     .launched = frames_[frame].began};
      mark = marks_.insert(marks_.end(), {frame, place, event_devices::find_timer(place), std::move(pair)});
      if (mark->timer && !mark->timer->begin(mark->pair)) mark->timer = nullptr;
    }
    if (mark->timer) outer_serial = mark->pair.serial;
  }
}

// Called for a device that holds one of the operator's results. Counts a loss if the innermost timed operator has no
// pair on that device.
void EventMarker::check_covered(Place place) {
  const size_t frame = frames_.back().is_timed ? frames_.size() - 1 : 0;
  if (std::ranges::any_of(marks_, [&](Mark& at) { return at.frame == frame && is_same_place(at.place, place); }))
    return;
  marks_.push_back({frame, place, nullptr, {.stream = -1}});
  count_untimed(Untimed::kUnforeseen);
}

}  // namespace opscope::hooks
