#include "analysis/explain/extra_work.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/wording.hpp"
#include "base/excess.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxExtraWork = 3;

StepSide side_of(const JobMoment& moment, const std::vector<StepSide>& sides) {
  return moment.step < sides.size() ? sides[moment.step] : StepSide::kNeither;
}

double slow_steps_per_usual(const std::vector<StepSide>& sides) {
  return static_cast<double>(std::ranges::count(sides, StepSide::kSlow)) /
         static_cast<double>(std::max<ptrdiff_t>(std::ranges::count(sides, StepSide::kUsual), 1));
}

// Returns, for each function, whether it runs in the slow steps and next to never in the usual ones.
std::vector<bool> new_functions(const Job& job, const std::vector<StepSide>& sides) {
  std::map<StackId, std::array<uint64_t, 3>> by_stack_ns;
  uint64_t usual_ns = 0;
  for (const JobMoment& moment : job.steady) {
    by_stack_ns[moment.stack()][static_cast<size_t>(side_of(moment, sides))] += moment.length_ns();
    usual_ns += side_of(moment, sides) == StepSide::kUsual ? moment.length_ns() : 0;
  }
  std::vector<std::pair<uint64_t, uint64_t>> times_ns(job.samples.functions.size());
  std::vector<StackId> seen;
  for (const auto& entry : by_stack_ns) {
    for_each_function(job.samples, entry.first, seen, [&](uint32_t function) {
      times_ns[function].first += entry.second[static_cast<size_t>(StepSide::kUsual)];
      times_ns[function].second += entry.second[static_cast<size_t>(StepSide::kSlow)];
    });
  }
  std::vector<bool> is_new;
  is_new.reserve(times_ns.size());
  for (const auto& [usual, slow] : times_ns) is_new.push_back(usual <= slow / 10 && usual <= usual_ns / 20);
  return is_new;
}

// Returns the innermost frame that is new and the user's, or 0.
StackId innermost_new_frame(const Job& job, const std::vector<bool>& is_new, StackId frame) {
  while (frame != 0 && !(job.blamer.is_users(frame) && is_new[job.samples.frames[frame].function]))
    frame = job.samples.frames[frame].caller;
  return frame;
}

// Returns the outermost frame that is new, and that is the user's or names a phase.
StackId new_frame_of(const Job& job, const std::vector<bool>& is_new, StackId stack) {
  StackId found = 0;
  for (StackId frame = stack; frame != 0; frame = job.samples.frames[frame].caller) {
    const bool is_meaningful = (job.blamer.is_users(frame) && job.samples.function_of(frame).name != "<lambda>") ||
                               job.blamer.names_phase(frame);
    if (is_meaningful && !job.blamer.is_in_loop(frame) && is_new[job.samples.frames[frame].function]) found = frame;
  }
  return found;
}

// The slow steps' time at one place: a new function, or one line of a function that the usual steps run too.
struct SlowPlace {
  explicit SlowPlace(const Blamer& blamer) : whole(blamer), parts(blamer) {}

  HotspotTally whole;
  HotspotTally parts;
  uint64_t in_operators_ns = 0;
  uint64_t usual_ns = 0;
};

}  // namespace

std::string ExtraWork::text(const Job& job) const {
  std::string text = fmt::format("{}{}{} in {}", job.about(), format_duration(hotspot.ns), is_new ? "" : " more",
                                 is_in_operators || inner ? hotspot.name() : hotspot.text());
  return inner ? text + ", mostly in " + (is_in_operators ? inner->name() : inner->text()) : text;
}

std::vector<ExtraWork> find_extra_work(const Job& job, const std::vector<StepSide>& sides, uint64_t min_ns) {
  const std::vector<bool> is_new = new_functions(job, sides);
  constexpr uint32_t kWholeFunction = ~uint32_t{0};
  std::map<std::pair<uint32_t, uint32_t>, SlowPlace> places;
  for (const JobMoment& moment : job.steady) {
    const StepSide side = side_of(moment, sides);
    const StackId new_frame = side != StepSide::kNeither ? new_frame_of(job, is_new, moment.stack()) : 0;
    const Blame blame = job.blamer.blame(moment.stack());
    const StackId frame = new_frame != 0 ? new_frame : blame.frame;
    if (side == StepSide::kNeither || frame == 0 || moment.probe.wait == Wait::kGarbageCollection) continue;
    const trace::StackFrame& at = job.samples.frames[frame];
    SlowPlace& place =
        places.try_emplace({at.function, new_frame != 0 ? kWholeFunction : at.line}, job.blamer).first->second;
    const SampledTime time = moment.own_time();
    if (side == StepSide::kUsual) {
      place.usual_ns += static_cast<uint64_t>(time.ns);
      continue;
    }
    place.whole.add({frame, frame == blame.frame ? blame.call : 0}, time);
    // The model's own functions run in every step, so they say nothing about the slow ones.
    const bool is_own_work = job.blamer.is_users(blame.frame) && job.is_other_work(moment);
    place.parts.add(is_own_work ? blame : Blame{innermost_new_frame(job, is_new, moment.stack()), 0}, time);
    place.in_operators_ns += job.is_other_work(moment) ? 0 : static_cast<uint64_t>(time.ns);
  }

  const double scale = slow_steps_per_usual(sides);
  std::vector<ExtraWork> found;
  for (const auto& [key, place] : places) {
    const uint64_t all_ns = place.whole.total_ns();
    const uint64_t extra_ns = excess(all_ns, static_cast<uint64_t>(scale * static_cast<double>(place.usual_ns)));
    if (extra_ns == 0 || extra_ns < min_ns) continue;
    ExtraWork work{place.whole.hotspots().front(), key.second == kWholeFunction, 2 * place.in_operators_ns > all_ns};
    const std::vector<Hotspot> parts = place.parts.hotspots();
    if (!parts.empty() && 2 * parts.front().ns > all_ns &&
        job.samples.frames[parts.front().frame].function != key.first) {
      work.inner = parts.front();
    }
    work.hotspot.scale_to(extra_ns);
    found.push_back(std::move(work));
  }
  std::ranges::stable_sort(found, std::greater(), [](const ExtraWork& work) { return work.hotspot.ns; });
  found.resize(std::min(found.size(), kMaxExtraWork));
  return found;
}

std::pair<uint64_t, uint64_t> extra_waits_ns(const Job& job, const std::vector<StepSide>& sides) {
  const double scale = slow_steps_per_usual(sides);
  double core_ns = 0;
  double gil_ns = 0;
  for (const JobMoment& moment : job.steady) {
    const StepSide side = side_of(moment, sides);
    const double weight = side == StepSide::kSlow ? 1 : (side == StepSide::kUsual ? -scale : 0);
    core_ns += weight * static_cast<double>(moment.core_wait_ns());
    if (moment.sample->state == trace::ThreadState::kWaitingForGil)
      gil_ns += weight * static_cast<double>(moment.length_ns());
  }
  return {static_cast<uint64_t>(std::max(core_ns, 0.0)), static_cast<uint64_t>(std::max(gil_ns, 0.0))};
}

}  // namespace opscope::analysis
