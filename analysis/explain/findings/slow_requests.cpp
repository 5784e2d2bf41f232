// The finding `outlier_step` for requests: it names each slow one, and what it did that the others did not.
//
// Requests overlap, so a slow one often holds up others: it keeps the event loop, the GIL or a lock. Those others did
// nothing wrong, and are only counted. Requests with the same cause share a finding.
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/explain/meanwhile.hpp"
#include "analysis/explain/step_contrast.hpp"
#include "analysis/step_words.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxRequestsExamined = 200;
constexpr size_t kMaxRequestsNamed = 20;
constexpr size_t kMaxCauses = 5;
constexpr uint64_t kGlaringRequestNs = 100'000'000;

// What the threads did for some requests, by the samples.
struct RequestTime {
  explicit RequestTime(const Blamer& blamer) : work(blamer) {}

  HotspotTally work;
  std::map<uint32_t, uint64_t> in_operators_ns;  // By function.
  uint64_t crowded_ns = 0;                       // Waiting for the GIL or for a core.
};

struct SlowRequest {
  const TimedStep* step;
  uint64_t excess_ns;
  RequestTime own;
  uint64_t turns_ns = 0;
  std::string cause{};  // Is the same for requests that were slow for the same reason.
  std::string text{};
  std::optional<Hotspot> hotspot{};
  bool only_waited = false;  // For something that another request may have had.
  bool is_plain = false;     // It ran the usual code, only more slowly.
};

class RequestStudy {
 public:
  RequestStudy(const Job& job, const StepList& alike, const StepList& outliers, const TimedStep& typical)
      : job_(job), steps_(job.stats.steps), typical_(typical), usual_(job.blamer), is_usual_(job.use.steps.size()) {
    for (const TimedStep* step : outliers) {
      if (slow.size() == kMaxRequestsExamined) break;
      positions_[job.index_of(*step)] = slow.size();
      slow.push_back({step, step->duration_ns() - typical.duration_ns(), RequestTime(job.blamer)});
    }
    for (const TimedStep* step : alike)
      is_usual_[job.index_of(*step)] = step->duration_ns() <= typical.duration_ns() * 3 / 2;
    usual_count_ = static_cast<uint64_t>(std::count(is_usual_.begin(), is_usual_.end(), true));
    steps_.overlap ? add_turns() : add_moments();
    for (const Hotspot& hotspot : usual_.work.hotspots()) usual_ns_[function_of(hotspot)] = hotspot.ns / usual_count_;
  }

  void find_cause(SlowRequest& request, const std::vector<NameContrast>& rows) const {
    const uint64_t half_ns = request.excess_ns / 2;
    const std::string scope = scope_with_extra(rows, half_ns, steps_.name);
    const std::string inside = scope.empty() ? "" : fmt::format("in the scope {}, ", scope);
    const auto is_work = [](const NameContrast& row) { return row.category != trace::Category::kScope; };
    const auto row = std::ranges::find_if(rows, is_work);
    const bool is_in_span = row != rows.end() && row->extra_self_ns() > static_cast<int64_t>(request.excess_ns / 3);
    const std::optional<Hotspot> hotspot = largest_extra(request.own);

    if (is_in_span && row->category == trace::Category::kGarbageCollection) {
      std::tie(request.cause, request.text) = std::pair(row->name, describe_contrast(*row));
    } else if (excess(request.own.crowded_ns, usual_.crowded_ns / usual_count_) > half_ns &&
               (!hotspot || hotspot->ns < request.excess_ns / 3)) {
      request.cause = "crowded";
      request.text =
          fmt::format("it waited about {} for the GIL or for a core", format_duration(request.own.crowded_ns));
      request.only_waited = request.is_plain = true;
    } else if (hotspot && hotspot->ns > request.excess_ns / 3) {
      const auto in_operators = request.own.in_operators_ns.find(function_of(*hotspot));
      const bool runs_operators =
          in_operators != request.own.in_operators_ns.end() && 2 * in_operators->second > hotspot->ns;
      request.cause = hotspot->name() + (runs_operators ? "" : hotspot->doing());
      request.text = fmt::format("{}it spent {}{} more in {}", inside, job_.about(),
                                 format_duration(std::min(hotspot->ns, request.excess_ns)),
                                 runs_operators ? hotspot->name() : hotspot->text());
      if (runs_operators && is_in_span) request.text += ", where " + describe_contrast(*row);
      request.hotspot = hotspot;
      request.only_waited = !runs_operators && hotspot->state == trace::ThreadState::kWaitingForLock;
    } else if (is_in_span) {
      std::tie(request.cause, request.text) = std::pair(row->name, inside + describe_contrast(*row));
    } else if (const uint64_t ns = suspended_ns(request); ns > half_ns) {
      request.cause = "awaiting " + scope;
      request.text =
          fmt::format("{}no thread worked for it for {}: it was awaiting something, such as a sleep, I/O or its turn",
                      inside, format_duration(ns));
      request.only_waited = is_behind_another(request);
    } else {
      request.text = inside + describe_differences(rows, request.excess_ns).front();
      request.cause = "other " + scope;
      request.is_plain = request.step->operators == typical_.operators && job_.samples.taken > 0;
    }
  }

  std::vector<SlowRequest> slow;

 private:
  uint32_t function_of(const Hotspot& hotspot) const { return job_.samples.frames[hotspot.frame].function; }

  void add(size_t step, const trace::Sample& sample, const SampleMark& mark, int64_t ns) {
    const auto position = positions_.find(step);
    if (step == trace::Steps::kNone || ns <= 0 || (position == positions_.end() && !is_usual_[step])) return;
    RequestTime& own = position != positions_.end() ? slow[position->second].own : usual_;
    const double waiting = sample.state == trace::ThreadState::kWaitingForGil
                               ? 1
                               : static_cast<double>(sample.core_wait_ns) / static_cast<double>(sample.length_ns());
    const auto crowded_ns = static_cast<int64_t>(std::clamp(waiting, 0.0, 1.0) * static_cast<double>(ns));
    own.crowded_ns += static_cast<uint64_t>(crowded_ns);
    const Blame blame = job_.blamer.blame(sample.stack);
    own.work.add(blame, {sample.stack, sample.state, ns - crowded_ns});
    if (mark.inside == SpanRole::kOperator) {
      own.in_operators_ns[job_.samples.frames[blame.frame].function] += static_cast<uint64_t>(ns - crowded_ns);
    }
  }

  void add_moments() {
    for (const JobMoment& moment : job_.steady)
      add(moment.step, *moment.sample, moment.mark, moment.end_ns - moment.begin_ns);
  }

  void add_turns() {
    for (const trace::Turn& turn : steps_.turns) {
      const auto position = positions_.find(steps_.index_of(turn.number));
      if (position == positions_.end() || turn.tid == trace::Turn::kAnyThread) continue;
      slow[position->second].turns_ns += static_cast<uint64_t>(turn.end_ns - turn.begin_ns);
    }
    for (size_t thread = 0; thread < job_.samples.threads.size(); ++thread) {
      const std::vector<trace::Sample>& samples = job_.samples.threads[thread].samples;
      for (const trace::Turn& turn : steps_.turns_of(job_.samples.threads[thread].tid)) {
        for (auto sample = std::ranges::upper_bound(samples, turn.begin_ns, {}, &trace::Sample::end_ns);
             sample != samples.end() && sample->begin_ns < turn.end_ns; ++sample) {
          if (job_.blamer.is_idle(*sample)) continue;
          add(steps_.index_of(turn.number), *sample,
              job_.stats.marked_threads[thread].marks[static_cast<size_t>(sample - samples.begin())],
              std::min(sample->end_ns, turn.end_ns) - std::max(sample->begin_ns, turn.begin_ns));
        }
      }
    }
  }

  std::optional<Hotspot> largest_extra(const RequestTime& own) const {
    std::optional<Hotspot> largest;
    for (Hotspot hotspot : own.work.hotspots()) {
      const auto usual = usual_ns_.find(function_of(hotspot));
      hotspot.scale_to(excess(hotspot.ns, usual != usual_ns_.end() ? usual->second : 0));
      if (hotspot.ns > (largest ? largest->ns : 0)) largest = hotspot;
    }
    return largest;
  }

  uint64_t suspended_ns(const SlowRequest& request) const {
    if (steps_.overlap) return steps_.has_unowned_time ? 0 : excess(request.step->duration_ns(), request.turns_ns);
    const bool has_stacks = job_.samples.taken > 0 && job_.samples.has_stacks();
    return has_stacks ? excess(request.step->duration_ns(), request.own.work.total_ns() + request.own.crowded_ns) : 0;
  }

  // Whether another slow request kept this one's thread for much of its extra time.
  bool is_behind_another(const SlowRequest& request) const {
    const std::span<const trace::Turn> turns = steps_.turns_of(request.step->tid);
    int64_t others_ns = 0;
    for (auto turn = std::ranges::upper_bound(turns, request.step->begin_ns, {}, &trace::Turn::end_ns);
         turn != turns.end() && turn->begin_ns < request.step->end_ns; ++turn) {
      if (turn->number == request.step->number || !positions_.contains(steps_.index_of(turn->number))) continue;
      others_ns += std::min(turn->end_ns, request.step->end_ns) - std::max(turn->begin_ns, request.step->begin_ns);
    }
    return others_ns > static_cast<int64_t>(request.excess_ns / 2);
  }

  const Job& job_;
  const trace::Steps& steps_;
  const TimedStep& typical_;
  std::map<size_t, size_t> positions_;  // In `slow`, by the step's index.
  RequestTime usual_;
  std::vector<bool> is_usual_;  // By the step's index.
  uint64_t usual_count_ = 0;
  std::map<uint32_t, uint64_t> usual_ns_;  // By function, in one request.
};

struct Cause {
  std::vector<const SlowRequest*> requests;  // Slowest first.
  uint64_t held_up = 0;
};

// Returns the slow request that overlaps this one most, among those that did more than wait.
const SlowRequest* culprit_of(const SlowRequest& victim, const std::vector<SlowRequest>& slow) {
  const SlowRequest* culprit = nullptr;
  auto most_ns = static_cast<int64_t>(victim.excess_ns / 2);
  for (const SlowRequest& other : slow) {
    const int64_t shared_ns =
        std::min(other.step->end_ns, victim.step->end_ns) - std::max(other.step->begin_ns, victim.step->begin_ns);
    if (!other.only_waited && !other.is_plain && shared_ns > most_ns)
      std::tie(culprit, most_ns) = std::pair(&other, shared_ns);
  }
  return culprit;
}

// Returns the time by the clock in which any of the requests was overdue.
uint64_t cost_of(const Cause& cause) {
  IntervalSet overdue;
  for (const SlowRequest* request : cause.requests) {
    overdue.add(request->step->end_ns - static_cast<int64_t>(request->excess_ns), request->step->end_ns);
  }
  overdue.close();
  return static_cast<uint64_t>(overdue.total_ns());
}

Finding describe_cause(trace::Trace& trace, size_t process, const Job& job, const Cause& cause, uint64_t median_ns,
                       size_t alike) {
  const StepKind kind(job.stats.steps);
  const SlowRequest& slowest = *cause.requests.front();
  std::string noun = kind.noun();
  noun[0] = noun[0] == 'r' ? 'R' : 'S';
  Finding finding{"outlier_step", std::min(cost_of(cause), job.use.ledger.total_ns),
                  fmt::format("{} {} took {} (median {}){}: {}", noun, number_and_arguments(*slowest.step),
                              format_duration(slowest.step->duration_ns()), format_duration(median_ns),
                              cause.requests.size() > 1
                                  ? fmt::format(", and {} more {} slow for the same reason", cause.requests.size() - 1,
                                                cause.requests.size() > 2 ? "were" : "was")
                                  : "",
                              slowest.text),
                  fmt::format("It was compared with the median of {}{}.", count_of(alike, kind.noun()),
                              alike < steady_steps(job.use.steps).size() ? " of its kind" : ""),
                  fmt::format("To see only this {}, pass `{}` to `opscope summary` or `opscope export`.", kind.noun(),
                              job.selection_of(*slowest.step))};
  if (slowest.only_waited && !slowest.is_plain) {
    IntervalSet wait;
    for (const SlowRequest* request : cause.requests) wait.add(request->step->begin_ns, request->step->end_ns);
    wait.close();
    finding.evidence += describe_meanwhile(trace, process, job, wait, true);
  }
  std::vector<std::string> others;
  for (const SlowRequest* request : cause.requests) {
    finding.steps.push_back(*request->step);
    if (request == &slowest || others.size() == kMaxRequestsNamed) continue;
    others.push_back(fmt::format("{} {} with {}", kind.noun(), number_and_arguments(*request->step),
                                 format_duration(request->step->duration_ns())));
  }
  if (!others.empty()) {
    finding.evidence +=
        fmt::format(" The {} {}{}.", others.size() > 1 ? "others are" : "other is", fmt::join(others, "; "),
                    others.size() + 1 < cause.requests.size() ? "; and more" : "");
  }
  if (cause.held_up > 0) {
    finding.evidence +=
        fmt::format(" Meanwhile, {} had to wait.", count_of(cause.held_up, fmt::format("other {}", kind.noun())));
    finding.advice +=
        " So that it holds up no others, move such work off the event loop, and out of any lock. Python code that "
        "keeps the GIL needs another process.";
  }
  if (slowest.hotspot) finding.point_at(slowest.hotspot->where, slowest.hotspot->state, false);
  return finding;
}

}  // namespace

void find_slow_requests(trace::Trace& trace, size_t process, const Job& job, const StepList& alike,
                        const StepList& outliers, const TimedStep& typical, std::vector<Finding>& findings) {
  if (outliers.empty()) return;
  RequestStudy study(job, alike, outliers, typical);
  std::vector<size_t> indices{job.index_of(typical)};
  for (const SlowRequest& request : study.slow) indices.push_back(job.index_of(*request.step));
  const std::vector<StepProfile> profiles = profile_steps(trace, process, job.stats.steps, indices);
  for (size_t at = 0; at < study.slow.size(); ++at)
    study.find_cause(study.slow[at], contrast(profiles[at + 1], profiles.front()));

  std::map<std::string, Cause> by_cause;
  const uint64_t worst_ns = study.slow.front().excess_ns;
  for (const SlowRequest& request : study.slow) {
    if (const SlowRequest* culprit = request.only_waited ? culprit_of(request, study.slow) : nullptr) {
      ++by_cause[culprit->cause].held_up;
    } else if (!request.is_plain || request.excess_ns >= std::max(kGlaringRequestNs, worst_ns / 2)) {
      by_cause[request.cause].requests.push_back(&request);
    }
  }
  // Beside requests that are very slow, a cause whose requests are all only a little slow is most likely chance.
  std::vector<Finding> found;
  for (const auto& [name, cause] : by_cause) {
    if (!cause.requests.empty() && cause.requests.front()->excess_ns >= std::min(worst_ns / 4, kGlaringRequestNs)) {
      found.push_back(describe_cause(trace, process, job, cause, typical.duration_ns(), alike.size()));
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Finding::cost_ns);
  size_t left_out = outliers.size() - study.slow.size();
  for (; found.size() > kMaxCauses; found.pop_back()) left_out += found.back().steps.size();
  if (left_out > 0 && !found.empty()) {
    found.back().evidence += fmt::format(" Another {} slow too: `opscope summary --by step --sort total` lists all.",
                                         left_out > 1 ? format_count(left_out) + " were" : "one was");
  }
  findings.insert(findings.end(), found.begin(), found.end());
}

}  // namespace opscope::analysis
