#include "analysis/explain/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/wording.hpp"
#include "base/excess.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxJobThreads = 32;
// A long wait is cut into pieces, because what the other threads and the device do changes during it.
constexpr int64_t kPieceNs = 10'000'000;
constexpr int64_t kExactPieceNs = 250'000;
constexpr int64_t kMaxPieces = 200'000;
constexpr uint64_t kMinSamplesToJudge = 10;

// Finds the functions that make up the job's loop: those that are on the stack for nearly all operators of the usual
// steps.
std::vector<bool> loop_of(const trace::Samples& samples, const TimeUse& use, const std::vector<JobMoment>& moments) {
  const uint64_t usual_ns = use.steps.empty() ? 0 : typical_step(steady_steps(use.steps)).duration_ns() * 3 / 2;
  const auto is_in_operator = [](const JobMoment& moment) { return moment.mark.inside != SpanRole::kOther; };
  const auto is_usual = [&](const JobMoment& moment) {
    return is_in_operator(moment) && moment.step != JobMoment::kNoStep &&
           use.steps[moment.step].duration_ns() <= usual_ns;
  };
  const bool has_usual = static_cast<uint64_t>(std::ranges::count_if(moments, is_usual)) >= kMinSamplesToJudge;
  std::map<StackId, uint64_t> counts;
  uint64_t all = 0;
  for (const JobMoment& moment : moments) {
    if (moment.stack() == 0 || !(has_usual ? is_usual(moment) : is_in_operator(moment))) continue;
    ++counts[moment.stack()];
    ++all;
  }
  std::vector<uint64_t> by_function(samples.functions.size());
  std::vector<StackId> seen;
  for (const auto& entry : counts) {
    for_each_function(samples, entry.first, seen, [&](uint32_t function) { by_function[function] += entry.second; });
  }
  std::vector<bool> loop;
  loop.reserve(by_function.size());
  for (const uint64_t count : by_function) loop.push_back(all >= 3 && 10 * count >= 9 * all);
  return loop;
}

std::vector<JobMoment>& assign_steps(const trace::Steps& steps, const TimeUse& use, std::vector<JobMoment>& moments) {
  size_t step = 0;
  for (JobMoment& moment : moments) {
    if (steps.overlap) {
      moment.step = use.steps.empty() ? JobMoment::kNoStep : steps.owner_of(moment.tid, moment.end_ns - 1);
      continue;
    }
    while (step < use.steps.size() && use.steps[step].end_ns < moment.end_ns) ++step;
    if (step < use.steps.size() && use.steps[step].begin_ns < moment.end_ns) moment.step = step;
  }
  return moments;
}

}  // namespace

uint64_t JobMoment::core_wait_ns() const {
  const double share = static_cast<double>(sample->core_wait_ns) / static_cast<double>(sample->length_ns());
  return static_cast<uint64_t>(share * static_cast<double>(length_ns()));
}

SampledTime JobMoment::own_time() const {
  const bool waits_for_gil = sample->state == trace::ThreadState::kWaitingForGil;
  return {stack(), sample->state, waits_for_gil ? 0 : static_cast<int64_t>(excess(length_ns(), core_wait_ns()))};
}

std::vector<size_t> job_threads_of(const ProcessStats& stats) {
  std::vector<size_t> threads(stats.marked_threads.size());
  std::iota(threads.begin(), threads.end(), 0);
  const auto weight = [&](size_t index) {
    const trace::SampledThread& thread = stats.samples.threads[index];
    const bool has_stacks = std::ranges::any_of(thread.samples, [](const auto& sample) { return sample.stack != 0; });
    // Autograd's and OpenMP's threads work for a Python thread, which has the stack that says why.
    const bool counts = has_stacks || !stats.samples.has_stacks();
    return std::pair(counts ? stats.marked_threads[index].operators_ns : 0, thread.tid == stats.samples.pid);
  };
  std::vector<std::pair<uint64_t, bool>> weights(threads.size());
  std::ranges::transform(threads, weights.begin(), weight);
  std::ranges::stable_sort(threads, std::greater(), [&](size_t index) { return weights[index]; });
  size_t count = std::min<size_t>(threads.size(), 1);
  while (count < std::min(threads.size(), kMaxJobThreads) &&
         weights[threads[count]].first > weights[threads[0]].first / 10)
    ++count;
  threads.resize(count);
  return threads;
}

std::vector<JobMoment> moments_of(const ProcessStats& stats) {
  const trace::Samples& samples = stats.samples;
  const Blamer blamer(samples);
  const std::vector<size_t> threads = job_threads_of(stats);
  const int64_t piece_ns =
      std::max(samples.are_estimates ? kPieceNs : kExactPieceNs, stats.file_info.duration_ns / kMaxPieces);
  std::vector<size_t> next(threads.size());
  std::vector<JobMoment> moments;
  for (int64_t now_ns = 0; now_ns != trace::Window::kNoEnd;) {
    JobMoment moment{now_ns, trace::Window::kNoEnd, nullptr, {}};
    for (size_t rank = 0; rank < threads.size(); ++rank) {
      const std::vector<trace::Sample>& list = samples.threads[threads[rank]].samples;
      size_t& at = next[rank];
      while (at < list.size() && list[at].end_ns <= now_ns) ++at;
      if (at == list.size()) continue;
      const trace::Sample& sample = list[at];
      moment.end_ns = std::min(moment.end_ns, sample.begin_ns > now_ns ? sample.begin_ns : sample.end_ns);
      if (sample.begin_ns > now_ns || blamer.is_idle(sample)) continue;
      if (moment.sample == nullptr || (is_blocked(moment.sample->state) && !is_blocked(sample.state))) {
        moment.sample = &sample;
        moment.tid = samples.threads[threads[rank]].tid;
        moment.mark = stats.marked_threads[threads[rank]].marks[at];
      }
    }
    // A single sample stays whole, because only its end is a moment at which the thread was seen.
    const bool is_divisible = moment.sample != nullptr && moment.sample->count != 1;
    if (is_divisible && moment.end_ns - now_ns > 2 * piece_ns) moment.end_ns = now_ns + piece_ns;
    moment.probe.ns = moment.end_ns;
    if (moment.sample != nullptr) moments.push_back(moment);
    now_ns = moment.end_ns;
  }
  return moments;
}

Job::Job(const ProcessStats& process_stats, const TimeUse& time_use, std::vector<JobMoment> moments)
    : stats(process_stats),
      use(time_use),
      samples(stats.samples),
      blamer(samples, loop_of(samples, use, assign_steps(stats.steps, use, moments))) {
  const int64_t quiet_from_ns = stats.left_open.quiet_from_ns.value_or(trace::Window::kNoEnd);
  for (JobMoment& moment : moments) {
    if (moment.end_ns > quiet_from_ns || moment.probe.is_left_open) {
      left_open.push_back(moment);
      continue;
    }
    const bool is_steady =
        moment.end_ns > stats.start_up_end_ns &&
        (use.steps.empty() ? !blamer.is_inside(moment.stack(), Blamer::kImport)
                           : moment.step != JobMoment::kNoStep && use.steps[moment.step].is_steady());
    (is_steady ? steady : outside_steps).push_back(moment);
    if (!is_steady) continue;
    steady_ns += moment.length_ns();
    steady_samples_ += moment.sample->count * static_cast<double>(moment.length_ns()) /
                       static_cast<double>(moment.sample->length_ns());
  }
}

std::string Job::selection_of(const TimedStep& step) const {
  using Basis = trace::Steps::Basis;
  const trace::Steps& steps = stats.steps;
  std::string flags;
  if (steps.searched.from_ns > 0) flags += fmt::format("--from {}ns ", steps.searched.from_ns);
  if (steps.searched.to_ns != trace::Window::kNoEnd) flags += fmt::format("--to {}ns ", steps.searched.to_ns);
  if (steps.are_calls && (steps.basis == Basis::kUnit || steps.basis == Basis::kScope)) {
    const bool is_plain =
        std::ranges::all_of(steps.name, [](char c) { return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_'; });
    flags += fmt::format("--unit {0}{1}{0} ", is_plain ? "" : "'", shortened(steps.name));
  }
  return fmt::format("{}--steps {}", flags, step.number);
}

bool Job::is_measurable(uint64_t ns) const {
  if (!samples.are_estimates) return ns > 0;
  return steady_ns > 0 &&
         static_cast<double>(ns) * steady_samples_ >= kMinSamplesToJudge * static_cast<double>(steady_ns);
}

bool Job::is_outside_operators(const JobMoment& moment) const {
  const Activity activity = moment.mark.activity;
  if (moment.mark.is_in_operator(blamer, moment.stack()) || activity == Activity::kDataLoading ||
      activity == Activity::kCompilation || blamer.is_inside(moment.stack(), Blamer::kFormatting) ||
      blamer.is_inside(moment.stack(), Blamer::kWorkerRestart)) {
    return false;
  }
  const std::optional<Wait> wait = moment.probe.wait;
  if (wait == Wait::kGarbageCollection || wait == Wait::kLost || wait == Wait::kCompilation) return false;
  // A thread that waits while another computes or communicates is waiting for that work.
  return !is_blocked(moment.sample->state) || moment.mark.inside == SpanRole::kWrapper || wait == Wait::kHostWork;
}

bool Job::is_other_work(const JobMoment& moment) const {
  if (is_outside_operators(moment) && !moment.mark.is_in_short_pause) return true;
  const Activity activity = moment.mark.activity;
  if (activity == Activity::kDataLoading || activity == Activity::kCompilation ||
      moment.probe.wait == Wait::kGarbageCollection) {
    return false;
  }
  return blamer.is_inside(moment.stack(), Blamer::kCopying) || activity == Activity::kCopy;
}

std::string Job::basis() const {
  if (!samples.are_estimates) return "";
  return fmt::format(" The times are estimated from {}.",
                     count_of(static_cast<uint64_t>(std::round(steady_samples_)), "sample"));
}

bool hides_operators(const trace::FileInfo& file_info) {
  const auto options = file_info.metadata.find("options");
  return options != file_info.metadata.end() &&
         (mentions(options->second, "level=scopes") || mentions(options->second, "include=") ||
          mentions(options->second, "exclude="));
}

}  // namespace opscope::analysis
