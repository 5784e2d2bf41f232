#include "analysis/explain/time_use.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace opscope::analysis {
namespace {

// A gap in the device's work that is shorter than this is the cost of issuing the next piece.
constexpr uint64_t kMaxLaunchGapNs = 1'000'000;

struct StepEdge {
  int64_t ns;
  bool begins;
  size_t step;
};

std::vector<StepEdge> edges_of(const std::vector<TimedStep>& steps) {
  std::vector<StepEdge> edges;
  for (size_t step = 0; step < steps.size(); ++step) {
    edges.push_back({steps[step].begin_ns, true, step});
    edges.push_back({steps[step].end_ns, false, step});
  }
  std::ranges::stable_sort(edges, {}, &StepEdge::ns);
  return edges;
}

// Returns the time from the device's first work to its last. If the steps reach well beyond that, it includes them.
Extent device_window_of(const ProcessStats& stats) {
  Extent with_steps = stats.device;
  for (const trace::Step& step : stats.steps.steady()) with_steps.cover(step.begin_ns, step.end_ns);
  return with_steps.length_ns() > stats.device.length_ns() / 10 * 11 ? with_steps : stats.device;
}

// Follows the changes of all tracks in time order, and adds each interval between two changes to the right totals. A
// step's figures are the running totals at its end, minus those at its begin.
class TimeSweep {
 public:
  TimeSweep(const ProcessStats& stats, TimeUse& use, std::span<Probe* const> probes)
      : stats_(stats),
        use_(use),
        probes_(probes),
        left_open_(stats.left_open),
        window_(use.of_device ? device_window_of(stats) : use.extent),
        now_ns_(use.extent.begin_ns),
        edges_(edges_of(use.steps)),
        since_ns_(2 * stats.tids.size() + 1) {
    pass_edges();
  }

  [[gnu::flatten]] void change(int64_t ns, size_t track, TrackState before, TrackState after) {
    advance(ns);
    if (before.activity != after.activity) end_activity(track, before.activity, ns);
    count(before.activity, -1);
    count(after.activity, 1);
    if (after.activity == Activity::kSync) sync_label_ = after.label;
    if (after.activity == Activity::kSlowLaunch) launch_label_ = after.label;
    if (before.activity == Activity::kSync) sync_end_ns_ = ns;
    const bool names_call = after.activity == Activity::kSync || after.activity == Activity::kSlowLaunch;
    if (!names_call && (after.label != 0 || track == place_track_)) {
      place_ = after.label;
      place_track_ = track;
    }
    if (after.activity == Activity::kCompute && before.activity == Activity::kNothing) count_operator(track, ns);
  }

  void finish() {
    advance(use_.extent.end_ns);
    close_gap();
    if (!splits_by_owner_) return;
    for (TimedStep& step : use_.steps) {
      uint64_t left_ns = step.duration_ns();
      for (const auto& [name, part] : kSplitParts) left_ns -= step.split.*part = std::min(step.split.*part, left_ns);
      step.split.idle_ns += left_ns;
    }
  }

 private:
  static constexpr uint32_t bit(Activity activity) { return 1U << static_cast<unsigned>(activity); }
  bool is_any(Activity activity) const { return (active_ & bit(activity)) != 0; }
  uint32_t device_kinds() const { return active_ >> static_cast<unsigned>(Activity::kDeviceCompute); }
  Activity host() const {
    return static_cast<Activity>(std::bit_width((active_ & (bit(Activity::kTinyOperators) - 1)) | 1U) - 1);
  }

  void count(Activity activity, int change) {
    if (activity == Activity::kNothing) return;
    const int tracks = counts_[static_cast<size_t>(activity)] += change;
    active_ = tracks > 0 ? active_ | bit(activity) : active_ & ~bit(activity);
  }

  // Where overlapping steps run on the host, each gets only what its own threads did.
  TimedStep* owner_of(size_t track, int64_t ns) {
    const size_t step =
        track / 2 < stats_.tids.size() ? stats_.steps.owner_of(stats_.tids[track / 2], ns) : trace::Steps::kNone;
    return step != trace::Steps::kNone ? &use_.steps[step] : nullptr;
  }

  void count_operator(size_t track, int64_t ns) {
    if (!stats_.steps.overlap && !use_.of_device) {
      ++running_.operators;
    } else if (TimedStep* step = owner_of(track, ns)) {
      ++step->operators;
    }
  }

  void end_activity(size_t track, Activity activity, int64_t ns) {
    const int64_t since_ns = std::exchange(since_ns_[track], ns);
    if (activity == Activity::kTinyOperators) {
      use_.ledger.tiny_operators += since_ns >= steady_since_ns_ ? 1 : 0;
    } else if (activity != Activity::kNothing && (activity != Activity::kCompute || splits_by_owner_)) {
      note_call(track, activity, since_ns, ns);
    }
  }

  [[gnu::noinline]] void note_call(size_t track, Activity activity, int64_t begin_ns, int64_t end_ns) {
    const auto ns = static_cast<uint64_t>(end_ns - begin_ns);
    const auto left_open = left_open_.from_ns.find(activity);
    const bool never_ended = left_open != left_open_.from_ns.end() && begin_ns >= left_open->second;
    if (steady_until_ns_ > begin_ns && !never_ended) use_.calls[activity].add(ns);
    TimedStep* step = splits_by_owner_ ? owner_of(track, begin_ns) : nullptr;
    if (step == nullptr) return;
    if (activity == Activity::kCompute) step->split.compute_ns += ns;
    if (activity == Activity::kCommunication) step->split.communication_ns += ns;
    if (activity == Activity::kCopy) step->split.copies_ns += ns;
  }

  [[gnu::noinline]] void pass_edges() {
    for (; next_edge_ < edges_.size() && edges_[next_edge_].ns <= now_ns_; ++next_edge_) {
      const StepEdge& edge = edges_[next_edge_];
      TimedStep& step = use_.steps[edge.step];
      const uint64_t sign = edge.begins ? ~uint64_t{0} : 1;
      open_steps_ -= sign;
      for (const auto& [name, part] : kSplitParts)
        step.split.*part += splits_by_owner_ ? 0 : sign * (running_.split.*part);
      for (size_t stall = 0; stall < kStalls; ++stall) step.stalls_ns[stall] += sign * running_.stalls_ns[stall];
      step.operators += sign * running_.operators;
    }
    next_edge_ns_ = next_edge_ < edges_.size() ? edges_[next_edge_].ns : trace::Window::kNoEnd;
    for (const int64_t ns :
         {stats_.start_up_end_ns, left_open_.quiet_from_ns.value_or(0), window_.begin_ns, window_.end_ns}) {
      if (ns > now_ns_) next_edge_ns_ = std::min(next_edge_ns_, ns);
    }
    apart_ = nullptr;
    if (stats_.steps.are_calls && open_steps_ == 0 && !use_.steps.empty()) apart_ = &use_.between_calls;
    if (now_ns_ < stats_.start_up_end_ns) apart_ = &use_.start_up;
    steady_since_ns_ = apart_ != nullptr ? trace::Window::kNoEnd : std::min(steady_since_ns_, now_ns_);
    is_between_marks_ = !stats_.steps.are_calls && open_steps_ == 0 && next_edge_ > 0 && next_edge_ < edges_.size();
  }

  void advance(int64_t to_ns) {
    to_ns = std::min(to_ns, use_.extent.end_ns);
    while (now_ns_ < to_ns) {
      const int64_t until_ns = std::min(to_ns, next_edge_ns_);
      // Between two steps that are not consecutive, the profiler was off.
      if (is_between_marks_ && active_ == 0) {
        close_gap();
      } else {
        charge(static_cast<uint64_t>(until_ns - now_ns_));
      }
      now_ns_ = until_ns;
      if (now_ns_ == next_edge_ns_) pass_edges();
    }
  }

  uint64_t TimeSplit::*part_now() const {
    if (use_.of_device ? is_any(Activity::kDeviceCompute) : host() == Activity::kCompute) return &TimeSplit::compute_ns;
    if (use_.of_device ? is_any(Activity::kDeviceCommunication) : host() == Activity::kCommunication) {
      return &TimeSplit::communication_ns;
    }
    if (use_.of_device ? is_any(Activity::kDeviceCopy) : host() == Activity::kCopy) return &TimeSplit::copies_ns;
    return &TimeSplit::idle_ns;
  }

  bool is_left_open(bool idle) const {
    if (!left_open_.quiet_from_ns) return false;
    if (now_ns_ >= *left_open_.quiet_from_ns) return true;
    const auto wait = left_open_.from_ns.find(host());
    return wait != left_open_.from_ns.end() && now_ns_ >= wait->second && (idle || !use_.of_device);
  }

  // Time that was left open shows in the split, but stays out of the ledger, so that no finding counts it.
  [[gnu::noinline]] void charge_left_open(uint64_t ns, uint64_t TimeSplit::*part) {
    close_gap();
    use_.left_open_ns += ns;
    if (!window_.holds(now_ns_)) return;
    use_.split_extent.cover(now_ns_, now_ns_ + static_cast<int64_t>(ns));
    use_.split.*part += ns;
    (part == &TimeSplit::idle_ns ? use_.idle_ns[static_cast<size_t>(Wait::kStuck)]
                                 : use_.overlaps_ns[device_kinds()]) += ns;
  }

  [[gnu::noinline]] void answer_probes(uint64_t ns, bool idle, Wait wait) {
    for (; next_probe_ < probes_.size() && probes_[next_probe_]->ns <= now_ns_ + static_cast<int64_t>(ns);
         ++next_probe_) {
      Probe& probe = *probes_[next_probe_];
      if (probe.ns <= now_ns_) continue;
      probe = {probe.ns, idle ? std::optional(wait) : std::nullopt, is_any(Activity::kTinyOperators),
               is_left_open(idle)};
      if (use_.of_device && probe.wait == Wait::kHostWork) gap_probes_.push_back(&probe);
    }
    next_probe_ns_ = next_probe_ < probes_.size() ? probes_[next_probe_]->ns : trace::Window::kNoEnd;
  }

  void charge(uint64_t ns) {
    const auto part = part_now();
    const bool idle = part == &TimeSplit::idle_ns;
    const Wait wait = wait_now();
    const bool stalled = idle && static_cast<size_t>(wait) < kStalls;
    const bool counts = stalled || window_.holds(now_ns_);
    running_.split.*part += ns;
    if (now_ns_ + static_cast<int64_t>(ns) >= next_probe_ns_) answer_probes(ns, idle && counts, wait);
    if (stalled) use_.all_stalls_ns[static_cast<size_t>(wait)] += ns;
    if (is_left_open(idle)) return charge_left_open(ns, part);
    if (stalled) running_.stalls_ns[static_cast<size_t>(wait)] += ns;
    if (apart_ != nullptr) {
      apart_->*part += ns;
      return close_gap();
    }
    if (!counts) return;

    WaitLedger& ledger = use_.ledger;
    steady_until_ns_ = now_ns_ + static_cast<int64_t>(ns);
    use_.split_extent.cover(now_ns_, steady_until_ns_);
    use_.split.*part += ns;
    ledger.total_ns += ns;
    if (is_any(Activity::kOptimizer) && (idle || !use_.of_device) &&
        (wait == Wait::kHostWork || wait == Wait::kSync || wait == Wait::kAllocation)) {
      ledger.optimizer_ns += ns;
    }
    if (is_any(Activity::kTinyOperators)) ledger.tiny_operators_ns += ns;
    if (!idle) {
      if (part == &TimeSplit::communication_ns) ledger.exposed_ns += ns;
      if (part != &TimeSplit::copies_ns &&
          is_any(use_.of_device ? Activity::kDeviceCommunication : Activity::kCommunication)) {
        ledger.in_collectives_ns += ns;
      }
      use_.overlaps_ns[device_kinds()] += ns;
      return close_gap();
    }
    if (use_.of_device) return charge_device_idle(ns, wait);
    add_wait(wait, ns);
  }

  void charge_device_idle(uint64_t ns, Wait wait) {
    if (!gap_) gap_ = {is_any(Activity::kSync) || sync_end_ns_ == now_ns_, sync_label_};
    if (wait == Wait::kHostWork) {
      gap_places_ns_[gap_->after_sync ? gap_->sync_label : place_] += ns;
      return;
    }
    if (wait == Wait::kQueued) {
      gap_->queued_ns += ns;
      use_.places_ns[wait][is_any(Activity::kSync) ? sync_label_ : place_] += ns;
    }
    if (wait == Wait::kSlowLaunch) use_.places_ns[wait][launch_label_] += ns;
    add_wait(wait, ns);
  }

  // With a device, kHostWork is provisional: close_gap() picks the final cause once the whole gap is known.
  Wait wait_now() const {
    if (is_any(Activity::kQueued)) return Wait::kQueued;
    if (host() == Activity::kGarbageCollection) return Wait::kGarbageCollection;
    if (host() == Activity::kCompilation) return Wait::kCompilation;
    if (is_any(Activity::kLost)) return Wait::kLost;
    if (host() == Activity::kSlowLaunch) return Wait::kSlowLaunch;
    if (host() == Activity::kDataLoading) return Wait::kDataLoading;
    if (host() == Activity::kAllocation) return Wait::kAllocation;
    if (host() == Activity::kCommunication) return Wait::kHostCommunication;
    return host() == Activity::kSync && !use_.of_device ? Wait::kSync : Wait::kHostWork;
  }

  // A sync costs nothing while the device is busy. Its cost is the gap that follows, when the queue is empty.
  void close_gap() {
    if (gap_) charge_gap();
  }

  [[gnu::noinline]] void charge_gap() {
    uint64_t gap_ns = 0;
    for (const auto& [label, ns] : gap_places_ns_) gap_ns += ns;
    const Wait wait = gap_->after_sync ? Wait::kSync : (gap_ns < kMaxLaunchGapNs ? Wait::kLaunch : Wait::kHostWork);
    for (const auto& [label, ns] : gap_places_ns_) use_.places_ns[wait][label] += ns;
    if (gap_ns > 0) use_.gaps[wait].add(gap_ns);
    if (gap_->queued_ns > 0) use_.gaps[Wait::kQueued].add(gap_->queued_ns);
    add_wait(wait, gap_ns);
    for (Probe* probe : std::exchange(gap_probes_, {})) probe->wait = wait;
    gap_places_ns_.clear();
    gap_.reset();
  }

  void add_wait(Wait wait, uint64_t ns) {
    use_.idle_ns[static_cast<size_t>(wait)] += ns;
    use_.ledger.waits_ns[static_cast<size_t>(wait)] += ns;
  }

  struct DeviceGap {
    bool after_sync;
    uint16_t sync_label;
    uint64_t queued_ns = 0;
  };

  const ProcessStats& stats_;
  TimeUse& use_;
  std::span<Probe* const> probes_;
  size_t next_probe_ = 0;
  int64_t next_probe_ns_ = std::numeric_limits<int64_t>::min();
  std::vector<Probe*> gap_probes_;
  const LeftOpen& left_open_;
  Extent window_;
  int64_t now_ns_;
  const bool splits_by_owner_ = stats_.steps.overlap && !use_.of_device;
  std::vector<StepEdge> edges_;
  size_t next_edge_ = 0;
  int64_t next_edge_ns_ = 0;  // The next moment at which a step or one of the times that are set apart begins or ends.
  uint64_t open_steps_ = 0;
  bool is_between_marks_ = false;
  TimeSplit* apart_ = nullptr;  // Where the time goes, unless it belongs to the steady state.
  int64_t steady_since_ns_ = trace::Window::kNoEnd;
  int64_t steady_until_ns_ = 0;
  TimedStep running_;
  std::vector<int64_t> since_ns_;  // By track of the log: when its activity began.
  std::array<int, kActivities> counts_{};
  uint32_t active_ = 0;  // A bit for each activity that some track is in.
  uint16_t place_ = 0;   // The scope that the host was last seen in.
  size_t place_track_ = 0;
  uint16_t sync_label_ = 0;
  uint16_t launch_label_ = 0;
  std::optional<int64_t> sync_end_ns_;
  std::optional<DeviceGap> gap_;
  std::map<uint16_t, uint64_t> gap_places_ns_;
};

// Threads overlap in ways that totals do not show, so the parts may add up to more than the run's length.
TimeUse time_use_of_totals(const ProcessStats& stats) {
  const auto total_ns = [&](Activity activity) { return stats.calls_of(activity).total_ns; };
  TimeUse use;
  use.split = {total_ns(Activity::kCompute), total_ns(Activity::kCommunication), total_ns(Activity::kCopy)};
  const uint64_t length_ns = std::max(use.split.total_ns(), static_cast<uint64_t>(stats.file_info.duration_ns));
  use.split.idle_ns = length_ns - use.split.total_ns();
  use.left_open_ns = std::min(length_ns, stats.left_open.in_totals_ns);
  use.ledger.total_ns = length_ns - use.left_open_ns;
  use.ledger.tiny_operators_ns = total_ns(Activity::kTinyOperators);
  use.ledger.tiny_operators = stats.calls_of(Activity::kTinyOperators).count;
  use.ledger.waits_ns[static_cast<size_t>(Wait::kDataLoading)] = total_ns(Activity::kDataLoading);
  use.calls[Activity::kDataLoading] = stats.calls_of(Activity::kDataLoading);
  return use;
}

}  // namespace

TimeUse time_use_of(const ProcessStats& stats, std::span<Probe* const> probes) {
  if (stats.only_totals) return time_use_of_totals(stats);
  TimeUse use;
  use.of_device = !stats.device.empty();
  use.extent = stats.host;
  if (use.of_device) use.extent.cover(stats.device.begin_ns, stats.device.end_ns);
  // Before the first span and after the last, the host is outside operators.
  for (Probe* probe : probes) probe->wait = use.of_device ? std::nullopt : std::optional(Wait::kHostWork);
  if (use.extent.empty()) return use;
  for (const trace::Step& step : stats.steps.list) {
    use.steps.push_back({step});
    use.extent.cover(step.begin_ns, step.end_ns);
  }
  TimeSweep sweep(stats, use, probes);
  stats.log.play(
      [&](int64_t ns, size_t track, TrackState before, TrackState after) { sweep.change(ns, track, before, after); });
  sweep.finish();
  use.overlaps_ns[0] = 0;
  // Before the first of some chosen steps, the device was finishing a step that was not chosen.
  if (stats.steps.is_selection && steady_steps(use.steps).data() == use.steps.data()) use.start_up = {};
  return use;
}

std::span<const TimedStep> steady_steps(const std::vector<TimedStep>& steps) {
  const auto first = std::ranges::find_if(steps, &TimedStep::is_steady);
  return {first, std::find_if_not(first, steps.end(), std::mem_fn(&TimedStep::is_steady))};
}

const TimedStep& typical_step(std::span<const TimedStep> steps) {
  std::vector<const TimedStep*> order;
  order.reserve(steps.size());
  for (const TimedStep& step : steps) order.push_back(&step);
  const auto middle = order.begin() + static_cast<ptrdiff_t>((order.size() - 1) / 2);
  std::nth_element(order.begin(), middle, order.end(), [](const TimedStep* a, const TimedStep* b) {
    return std::pair(a->duration_ns(), a->number) < std::pair(b->duration_ns(), b->number);
  });
  return **middle;
}

}  // namespace opscope::analysis
