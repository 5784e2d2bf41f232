#include "analysis/explain/time_use.hpp"

#include <algorithm>
#include <bit>

namespace opscope::analysis {
namespace {

// A gap in the device's work that is shorter than this is the cost of issuing the next piece.
constexpr uint64_t kMaxLaunchGapNs = 1'000'000;

// Returns the steps whose end is known. A step normally ends at the next step's mark. Without that mark, its end can
// come from torch.profiler's step span, or from the end of the selected part of the trace.
std::vector<TimedStep> whole_steps(const ProcessStats& stats, const Extent& extent) {
  auto marks = stats.step_marks;
  if (marks.empty() || extent.empty()) return {};
  std::stable_sort(marks.begin(), marks.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  const std::optional<trace::StepRange>& in_file = stats.file_info.steps;
  if (marks.front().first == 1 && in_file && in_file->first == 0 && extent.begin_ns < marks.front().second) {
    marks.emplace(marks.begin(), 0, extent.begin_ns);
  }
  std::vector<TimedStep> steps;
  for (size_t at = 0; at < marks.size(); ++at) {
    const auto [number, begin_ns] = marks[at];
    const bool last = at + 1 == marks.size();
    int64_t end_ns = begin_ns;
    if (!last && marks[at + 1].first == number + 1) {
      end_ns = marks[at + 1].second;
    } else if (const auto span = stats.step_span_ends_ns.find(begin_ns); span != stats.step_span_ends_ns.end()) {
      end_ns = last ? span->second : std::min(span->second, marks[at + 1].second);
    } else if (last && in_file && number < in_file->last) {
      end_ns = extent.end_ns;
    }
    if (end_ns > begin_ns) steps.push_back({number, begin_ns, end_ns});
  }
  return steps;
}

// Follows the changes of all tracks in time order, and adds each interval between two changes to the right totals.
class TimeSweep {
 public:
  TimeSweep(const ProcessStats& stats, TimeUse& use, std::span<Probe* const> probes)
      : use_(use),
        probes_(probes),
        left_open_(stats.left_open),
        window_(use.of_device ? stats.device : use.extent),
        now_ns_(use.extent.begin_ns) {
    if (use.steps.size() > 2 && use.steps.front().number == 0) use.warm_up_end_ns = use.steps.front().end_ns;
  }

  [[gnu::flatten]] void change(int64_t ns, size_t track, TrackState before, TrackState after) {
    advance(ns);
    count(before.activity, -1);
    count(after.activity, 1);
    if (after.activity == Activity::kSync) sync_label_ = after.label;
    if (before.activity == Activity::kSync) sync_end_ns_ = ns;
    if (after.activity != Activity::kSync && (after.label != 0 || track == place_track_)) {
      place_ = after.label;
      place_track_ = track;
    }
    if (TimedStep* step = step_now();
        step != nullptr && after.activity == Activity::kCompute && before.activity == Activity::kNothing) {
      ++step->operators;
    }
  }

  void finish() {
    advance(use_.extent.end_ns);
    close_gap();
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

  TimedStep* step_now() {
    while (step_ < use_.steps.size() && use_.steps[step_].end_ns <= now_ns_) ++step_;
    return step_ < use_.steps.size() && use_.steps[step_].begin_ns <= now_ns_ ? &use_.steps[step_] : nullptr;
  }

  void advance(int64_t to_ns) {
    to_ns = std::min(to_ns, use_.extent.end_ns);
    while (now_ns_ < to_ns) {
      TimedStep* step = step_now();
      const bool steps_follow = step_ < use_.steps.size();
      int64_t until_ns = to_ns;
      if (steps_follow) until_ns = std::min(to_ns, step != nullptr ? step->end_ns : use_.steps[step_].begin_ns);
      if (const auto& quiet_ns = left_open_.quiet_from_ns; quiet_ns && now_ns_ < *quiet_ns) {
        until_ns = std::min(until_ns, *quiet_ns);
      }
      // Between two steps that are not consecutive, the profiler was off.
      const bool unrecorded = step == nullptr && steps_follow && step_ > 0 && active_ == 0;
      if (unrecorded) {
        close_gap();
      } else {
        charge(static_cast<uint64_t>(until_ns - now_ns_), step);
      }
      now_ns_ = until_ns;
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

  // Time that was left open shows in the split, but stays out of the ledgers, so that no finding counts it.
  [[gnu::noinline]] void charge_left_open(uint64_t ns, uint64_t TimeSplit::*part, Wait wait) {
    close_gap();
    use_.left_open_ns += ns;
    if (!window_.holds(now_ns_)) return;
    use_.split.*part += ns;
    (part == &TimeSplit::idle_ns ? use_.idle_ns[static_cast<size_t>(wait)] : use_.overlaps_ns[device_kinds()]) += ns;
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

  void charge(uint64_t ns, TimedStep* step) {
    const auto part = part_now();
    const bool idle = part == &TimeSplit::idle_ns;
    const bool inside = window_.holds(now_ns_);
    const Wait wait = wait_now();
    const bool stalled = idle && static_cast<size_t>(wait) < kStalls;
    if (step != nullptr) step->split.*part += ns;
    if (now_ns_ + static_cast<int64_t>(ns) >= next_probe_ns_) answer_probes(ns, idle && (inside || stalled), wait);
    if (is_left_open(idle)) return charge_left_open(ns, part, wait);
    if (step != nullptr && stalled) step->stalls_ns[static_cast<size_t>(wait)] += ns;
    if (!inside && !stalled) return;

    const bool optimizes = is_any(Activity::kOptimizer) && (idle || !use_.of_device) &&
                           (wait == Wait::kHostWork || wait == Wait::kSync || wait == Wait::kAllocation);
    for_ledgers(now_ns_, [&](WaitLedger& ledger) {
      if (optimizes) ledger.optimizer_ns += ns;
      ledger.total_ns += ns;
      if (is_any(Activity::kTinyOperators)) ledger.tiny_operators_ns += ns;
    });
    if (inside) use_.split.*part += ns;
    if (!idle) {
      use_.overlaps_ns[device_kinds()] += ns;
      close_gap();
      return;
    }
    if (!gap_ && use_.of_device) gap_ = {now_ns_, is_any(Activity::kSync) || sync_end_ns_ == now_ns_, sync_label_};
    if (gap_ && wait == Wait::kHostWork) {
      gap_places_ns_[gap_->after_sync ? gap_->sync_label : place_] += ns;
    } else {
      add_wait(wait, now_ns_, ns, inside);
    }
  }

  // With a device, kHostWork is provisional: close_gap() picks the final cause once the whole gap is known.
  Wait wait_now() const {
    if (is_any(Activity::kQueued)) return Wait::kQueued;
    if (host() == Activity::kGarbageCollection) return Wait::kGarbageCollection;
    if (host() == Activity::kCompilation) return Wait::kCompilation;
    if (is_any(Activity::kLost)) return Wait::kLost;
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
    add_wait(wait, gap_->begin_ns, gap_ns, true);
    for (Probe* probe : std::exchange(gap_probes_, {})) probe->wait = wait;
    gap_places_ns_.clear();
    gap_.reset();
  }

  void add_wait(Wait wait, int64_t at_ns, uint64_t ns, bool inside) {
    const auto index = static_cast<size_t>(wait);
    if (inside) use_.idle_ns[index] += ns;
    for_ledgers(at_ns, [&](WaitLedger& ledger) { ledger.waits_ns[index] += ns; });
  }

  template <typename Add>
  void for_ledgers(int64_t at_ns, Add add) {
    add(use_.all);
    if (at_ns >= use_.warm_up_end_ns) add(use_.after_warm_up);
  }

  struct DeviceGap {
    int64_t begin_ns;
    bool after_sync;
    uint16_t sync_label;
  };

  TimeUse& use_;
  std::span<Probe* const> probes_;
  size_t next_probe_ = 0;
  int64_t next_probe_ns_ = std::numeric_limits<int64_t>::min();
  std::vector<Probe*> gap_probes_;
  const LeftOpen& left_open_;
  Extent window_;
  int64_t now_ns_;
  size_t step_ = 0;
  std::array<int, kActivities> counts_{};
  uint32_t active_ = 0;  // A bit for each activity that some track is in.
  uint16_t place_ = 0;   // The scope that the host was last seen in.
  size_t place_track_ = 0;
  uint16_t sync_label_ = 0;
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
  use.all.total_ns = length_ns - use.left_open_ns;
  use.all.tiny_operators_ns = total_ns(Activity::kTinyOperators);
  use.all.waits_ns[static_cast<size_t>(Wait::kDataLoading)] = total_ns(Activity::kDataLoading);
  use.after_warm_up = use.all;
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
  use.steps = whole_steps(stats, use.extent);
  if (!use.steps.empty()) use.extent.cover(use.steps.front().begin_ns, use.steps.back().end_ns);
  TimeSweep sweep(stats, use, probes);
  stats.log.play(
      [&](int64_t ns, size_t track, TrackState before, TrackState after) { sweep.change(ns, track, before, after); });
  sweep.finish();
  use.overlaps_ns[0] = 0;
  return use;
}

std::span<const TimedStep> steady_steps(const std::vector<TimedStep>& steps) {
  return std::span(steps).subspan(steps.size() > 1 && steps.front().number == 0 ? 1 : 0);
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
