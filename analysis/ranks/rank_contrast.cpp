#include "analysis/ranks/rank_contrast.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/activity.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"
#include "base/interval_set.hpp"
#include "base/parallel.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxSpots = 50'000;

// Something that a rank spends time on: an operator, its device work, or the pause between two spans.
struct Spot {
  std::string module;
  std::string scope;
  std::string what;

  bool operator<(const Spot& other) const {
    return std::tie(module, scope, what) < std::tie(other.module, other.scope, other.what);
  }
};

struct SpotTime {
  double total_ns = 0;
  double longest_ns = 0;
};

// Adds up one rank's time by spot. An ATen operator or a collective counts as a whole, with the spans inside it. In any
// other span, only the pauses between its children count.
class OwnTime : public trace::Consumer {
 public:
  explicit OwnTime(const trace::CollectiveLog& log) {
    for (const trace::CollectiveCall& call : log.calls) {
      if (call.timed) waiting_.add(call.begin_ns, call.end_ns);
      window_.cover(call.end_ns, call.end_ns);
    }
    waiting_.close();
  }

  void track(const trace::Track& track) override { stack_.add_track(track); }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    if (!is_followed(track)) return;
    ThreadState& thread = threads_[track.index];
    if (thread.depth_inside > 0) return void(++thread.depth_inside);
    const bool communicates = details.collective != nullptr || activity_of(name) == Activity::kCommunication;
    // A pause between a backward and a forward pass is in no module, even if both are in the same one.
    const bool turns =
        !details.module.empty() && std::exchange(thread.is_backward, details.backward) != details.backward;
    // A communication backend's thread runs only communication scopes. The pauses between them are idle time.
    if (!communicates || name.category != trace::Category::kScope)
      end_pause(thread, stack_.top(track).data, begin_ns, &name, turns ? "" : details.module);
    Spot spot{std::string(details.module), stack_.top(track).data.scope, ""};
    if (name.category == trace::Category::kScope && !communicates && !is_step_span(name)) spot.scope = name.text;
    if (name.category == trace::Category::kOperator && !communicates && !is_step_span(name)) spot.what = name.text;
    if (name.category == trace::Category::kGarbageCollection) spot.what = "garbage collection";
    thread.depth_inside = communicates || name.text.starts_with("aten::") ? 1 : 0;
    stack_.begin(track, std::move(spot));
    mark(thread, begin_ns, "", "");
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    if (!is_followed(track)) return;
    ThreadState& thread = threads_[track.index];
    if (thread.depth_inside > 1) return void(--thread.depth_inside);
    const Spot& spot = stack_.end(track, span).data;
    if (std::exchange(thread.depth_inside, 0) == 0) {
      end_pause(thread, spot, span.end_ns, nullptr, "");
    } else if (!spot.what.empty()) {
      charge(spot, span.end_ns, static_cast<double>(span.end_ns - span.begin_ns));
    }
    mark(thread, span.end_ns, is_step_span(span.name) ? "" : std::string_view(span.name.text), span.details.module);
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    if (!is_followed(track) || stack_.top(track).data.what.empty()) return;
    Spot spot = stack_.top(track).data;
    spot.what += " on the device";
    charge(spot, launch.ns, static_cast<double>(launch.device_ns));
  }

  void gap(const trace::Track& track, const trace::Gap& /*gap*/) override { threads_[track.index].since_ns.reset(); }

  std::map<Spot, SpotTime> spots;

 private:
  struct ThreadState {
    size_t depth_inside = 0;          // The depth within a span that counts as a whole, or 0 outside one.
    std::optional<int64_t> since_ns;  // When the current pause began.
    std::string last_name;            // The span whose end began the pause, if any.
    std::string last_module;
    bool is_backward = false;
  };

  static bool is_followed(const trace::Track& track) {
    return track.kind == trace::Track::Kind::kThread && track.lane == 0;
  }

  static void mark(ThreadState& thread, int64_t ns, std::string_view name, std::string_view module) {
    thread.since_ns = ns;
    thread.last_name = name;
    thread.last_module = module;
  }

  void end_pause(const ThreadState& thread, const Spot& inside, int64_t ns, const trace::Name* next,
                 std::string_view next_module) {
    constexpr int64_t kMinPauseNs = 20'000;
    if (!thread.since_ns || ns - *thread.since_ns < kMinPauseNs) return;
    Spot spot = inside;
    if (spot.what.empty()) {
      if (!next_module.empty() && next_module == thread.last_module) spot.module = next_module;
      const auto neighbour = [&](std::string_view word, std::string_view name, std::string_view module) {
        if (name.empty()) return;
        spot.what += fmt::format(", {} {}", word, shortened(name));
        if (!module.empty() && module != spot.module) spot.what += " of " + shortened(module);
      };
      spot.what = "code that runs no operator";
      neighbour("after", thread.last_name, thread.last_module);
      if (next != nullptr && !is_step_span(*next)) neighbour("before", next->text, next_module);
    }
    charge(spot, ns, static_cast<double>(ns - *thread.since_ns) - waiting_.within_ns(*thread.since_ns, ns));
  }

  void charge(const Spot& spot, int64_t at_ns, double ns) {
    if (!window_.holds(at_ns)) return;
    const bool fits = spots.size() < kMaxSpots || spots.contains(spot);
    SpotTime& time = fits ? spots[spot] : spots[other_spots_];
    time = {time.total_ns + ns, std::max(time.longest_ns, ns)};
  }

  const Spot other_spots_{"", "", "other places (too many to list separately)"};
  IntervalSet waiting_;
  trace::Window window_ = trace::Window::nothing();  // From the rank's first collective to its last.
  std::map<uint32_t, ThreadState> threads_;
  trace::SpanStack<Spot> stack_;
};

// Spots are compared in groups: by module if one was recorded, otherwise by scope, otherwise one by one.
Spot place_of(const Spot& spot) {
  if (!spot.module.empty()) return {spot.module, "", ""};
  return {"", spot.scope, spot.scope.empty() ? spot.what : ""};
}

std::string describe_spot(const Spot& spot) {
  std::string text;
  if (!spot.scope.empty()) text += fmt::format("in {}, ", shortened(spot.scope));
  if (!spot.module.empty()) text += fmt::format("in module {}, ", shortened(spot.module));
  return text + "in " + shortened(spot.what, 600);
}

// Leaves out the start-up, and the time in which the rank was blocked in a collective.
std::vector<Hotspot> hotspots_of(trace::Trace& trace, const RankRecord& record) {
  IntervalSet waiting;
  trace::Window window = trace::Window::nothing();
  for (const trace::CollectiveCall& call : record.log.calls) {
    if (call.timed) waiting.add(call.begin_ns, call.end_ns);
    window.cover(call.end_ns, call.end_ns);
  }
  waiting.close();
  const trace::Samples samples = trace.read_samples(record.process, window);
  const Blamer blamer(samples);
  HotspotTally tally(blamer);
  for (const trace::SampledThread& thread : samples.threads) {
    for (const trace::Sample& sample : thread.samples) {
      const bool is_waiting = is_blocked(sample.state);
      if (blamer.is_idle(sample) || (is_waiting && samples.are_estimates && thread.tid != samples.pid)) continue;
      const auto in_collective_ns =
          static_cast<int64_t>(is_waiting ? waiting.within_ns(sample.begin_ns, sample.end_ns) : 0);
      tally.add({sample.stack, sample.state, std::max<int64_t>(sample.length_ns() - in_collective_ns, 0)});
    }
  }
  return tally.hotspots();
}

}  // namespace

std::optional<Hotspot> find_slow_function(trace::Trace& trace, const RankRecord& slow, const RankRecord& peer) {
  const std::vector<Hotspot> usual = hotspots_of(trace, peer);
  std::optional<Hotspot> worst;
  for (Hotspot& hotspot : hotspots_of(trace, slow)) {
    const auto same = std::ranges::find_if(usual, [&](const Hotspot& other) {
      return std::tie(other.where.function, other.where.class_name, other.where.file) ==
             std::tie(hotspot.where.function, hotspot.where.class_name, hotspot.where.file);
    });
    hotspot.scale_to(excess(hotspot.ns, same != usual.end() ? same->ns : 0));
    if (hotspot.ns > (worst ? worst->ns : 0)) worst = std::move(hotspot);
  }
  return worst;
}

std::optional<Excess> find_excess(trace::Trace& trace, const RankRecord& slow, const RankRecord& peer, bool habitual) {
  std::array times{OwnTime(slow.log), OwnTime(peer.log)};
  in_parallel(2, [&](size_t at) { trace.read_one(at == 0 ? slow.process : peer.process, times[at]); });

  struct PlaceExcess {
    double excess_ns = 0;
    double steady_ns = 0;
    const Spot* worst = nullptr;
    double worst_ns = 0;
  };
  std::map<Spot, PlaceExcess> places;
  const auto weight_ns = [&](const SpotTime& time) { return time.total_ns - (habitual ? time.longest_ns : 0); };
  for (const auto& [spot, time] : times[1].spots) times[0].spots.try_emplace(spot);
  for (const auto& [spot, time] : times[0].spots) {
    const SpotTime& usual = times[1].spots[spot];
    const double more_ns = weight_ns(time) - weight_ns(usual);
    PlaceExcess& place = places[place_of(spot)];
    place.excess_ns += time.total_ns - usual.total_ns;
    place.steady_ns += more_ns;
    if (more_ns > place.worst_ns) std::tie(place.worst, place.worst_ns) = std::pair(&spot, more_ns);
  }
  const auto top = std::max_element(places.begin(), places.end(),
                                    [](auto& a, auto& b) { return a.second.steady_ns < b.second.steady_ns; });
  if (top == places.end() || top->second.steady_ns <= 0 || top->second.worst == nullptr) return std::nullopt;
  const PlaceExcess& place = top->second;
  return Excess{describe_spot(*place.worst), static_cast<uint64_t>(std::max(place.excess_ns, place.steady_ns))};
}

}  // namespace opscope::analysis
