#include "trace/steps/choice.hpp"

#include <algorithm>

#include "base/interval_set.hpp"
#include "base/quantile.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::trace {
namespace {

using Basis = Steps::Basis;
using Role = Step::Role;

// A run of operators that is shorter than this is a turn of some inner loop.
constexpr double kMinRunNs = 100'000;

// A step ends at the next step's mark. Without that mark, torch.profiler's span around the step may tell its end.
Steps steps_of_marks(const StepQuery& query, const HostRepeats& host) {
  std::vector<StepMark> marks = query.marks;
  if (query.has_step_0 && marks.front().number == 1 && host.extent.from_ns < marks.front().begin_ns) {
    marks.insert(marks.begin(), {0, host.extent.from_ns});
  }
  Steps steps;
  steps.basis = Basis::kMarks;
  for (size_t at = 0; at < marks.size(); ++at) {
    const auto [number, begin_ns, is_skipped] = marks[at];
    if (is_skipped) continue;
    const StepMark* next = at + 1 < marks.size() ? &marks[at + 1] : nullptr;
    int64_t end_ns = begin_ns;
    if (next != nullptr && next->number == number + 1) {
      end_ns = next->begin_ns;
    } else if (const auto span = host.step_span_ends_ns.find(begin_ns); span != host.step_span_ends_ns.end()) {
      end_ns = next != nullptr ? std::min(span->second, next->begin_ns) : span->second;
    }
    if (end_ns > begin_ns && (steps.list.empty() || number > steps.list.back().number)) {
      steps.list.push_back({number, {begin_ns, end_ns}});
    }
  }
  return steps;
}

bool calls_overlap(const std::vector<Repeat>& calls) {
  return std::ranges::adjacent_find(calls, [](auto& a, auto& b) { return b.begin_ns < a.end_ns; }) != calls.end();
}

bool are_requests(const Repeats& scope, const HostRepeats& host) {
  return !host.is_training &&
         (names_request(scope.name) || scope.calls.front().arguments || calls_overlap(scope.calls));
}

struct Pauses {
  double total_ns = 0;
  double median_ns = 0;
  double calls_ns = 0;

  bool are_short() const { return total_ns < calls_ns / 20; }
};

Pauses pauses_between(const std::vector<Repeat>& calls) {
  Pauses pauses;
  std::vector<double> lengths_ns;
  for (size_t at = 0; at < calls.size(); ++at) {
    pauses.calls_ns += static_cast<double>(calls[at].end_ns - calls[at].begin_ns);
    if (at > 0) pauses.total_ns += lengths_ns.emplace_back(calls[at].begin_ns - calls[at - 1].end_ns);
  }
  pauses.median_ns = quantile(std::move(lengths_ns), 0.5);
  return pauses;
}

// Returns whether the calls' thread was blocked for most of the time between them, if samples tell.
std::optional<bool> is_blocked_between(const StepQuery& query, const std::vector<Repeat>& calls) {
  IntervalSet pauses;
  for (size_t at = 1; at < calls.size(); ++at) pauses.add(calls[at - 1].end_ns, calls[at].begin_ns);
  pauses.close();
  double seen_ns = 0;
  double blocked_ns = 0;
  for (const Samples samples = query.read_samples(); const SampledThread& thread : samples.threads) {
    for (const Sample& sample : thread.tid == calls.back().tid ? std::span(thread.samples) : std::span<Sample>()) {
      const double ns = sample.state != ThreadState::kUnknown ? pauses.within_ns(sample.begin_ns, sample.end_ns) : 0;
      seen_ns += ns;
      blocked_ns += is_blocked(sample.state) ? ns : 0;
    }
  }
  return seen_ns > pauses.total_ns() / 4 ? std::optional(2 * blocked_ns > seen_ns) : std::nullopt;
}

// Whether the job was waiting for work between the calls. A scope shows what the user takes for the work, so less
// evidence is needed for one.
bool is_idle_between(const StepQuery& query, const HostRepeats& host, const std::vector<Repeat>& calls, Basis basis) {
  const Pauses pauses = pauses_between(calls);
  if (query.needs_loop || host.is_training || pauses.are_short()) return false;
  const bool are_uneven = pauses.total_ns > 3 * pauses.median_ns * static_cast<double>(calls.size());
  const std::optional<bool> is_blocked = is_blocked_between(query, calls);
  return basis == Basis::kScope ? is_blocked.value_or(are_uneven) : are_uneven && is_blocked.value_or(false);
}

Steps steps_of_calls(Basis basis, const Repeats& repeats, bool are_calls, const HostRepeats& host) {
  const std::vector<Repeat>& calls = repeats.calls;
  Steps steps;
  steps.basis = basis;
  steps.name = repeats.name;
  steps.has_several_names = repeats.has_several_names;
  steps.overlap = calls_overlap(calls);
  steps.are_calls = are_calls || steps.overlap;
  for (uint64_t at = 0; at < calls.size(); ++at) {
    const Repeat& call = calls[at];
    const int64_t end_ns = steps.are_calls || at + 1 == calls.size() ? call.end_ns : calls[at + 1].begin_ns;
    Step& step = steps.list.emplace_back(Step{at, {call.begin_ns, end_ns}});
    std::tie(step.tid, step.role, step.arguments) = std::tie(call.tid, call.role, call.arguments);
  }
  if (!steps.are_calls && !pauses_between(calls).are_short()) steps.list.back().role = Role::kPartial;
  if (basis == Basis::kOperators)
    steps.operators_per_run = calls[calls.size() / 2].operators_before - calls[calls.size() / 2 - 1].operators_before;
  if (steps.overlap) host.turns.finish(calls, steps);
  return steps;
}

// Whether the calls are the job's main work, and not some loop in its set-up or its ending.
bool is_main_work(const std::vector<Repeat>& calls, const HostRepeats& host) {
  if (calls.size() < kMinRepeats) return false;
  const int64_t length_ns = calls.back().end_ns - calls.front().begin_ns;
  const bool on_one_thread = calls.front().tid == calls.back().tid;
  const uint64_t operators = on_one_thread ? calls.back().operators_before - calls.front().operators_before : 0;
  return length_ns >= host.extent.to_ns - calls.back().end_ns &&
         (length_ns >= (host.extent.to_ns - host.extent.from_ns) / 4 || 3 * operators > host.operators);
}

// A loop may have several scopes in a row. Its turn lasts from the first of those that run as often as `main`.
Repeats whole_turns(const Repeats& main, const std::vector<Repeats>& scopes) {
  Repeats turns = main;
  for (const Repeats& other : scopes) {
    if (other.calls.size() != main.calls.size()) continue;
    Repeats wider = other.calls.front().begin_ns < turns.calls.front().begin_ns ? other : turns;
    for (size_t at = 0; at < wider.calls.size(); ++at) {
      wider.calls[at].end_ns = std::max(turns.calls[at].end_ns, other.calls[at].end_ns);
    }
    if (!calls_overlap(wider.calls) && std::ranges::is_sorted(wider.calls, {}, &Repeat::end_ns)) turns = wider;
  }
  return turns;
}

// Joins what the busiest thread repeats with the same on other threads.
Repeats of_all_threads(const HostRepeats& host, Repeats HostRepeats::Thread::*kind) {
  const auto busiest = std::ranges::max_element(host.threads, {}, [&](const auto& entry) {
    return (entry.second.*kind).calls.empty() ? 0 : entry.second.operators;
  });
  if (busiest == host.threads.end() || 4 * host.threads.size() * busiest->second.operators < host.operators) return {};
  Repeats all{(busiest->second.*kind).name, {}};
  for (const auto& [tid, thread] : host.threads) {
    if ((thread.*kind).name != all.name || (host.is_training && tid != busiest->first)) continue;
    for (const Repeat& call : (thread.*kind).calls) all.calls.emplace_back(call).tid = tid;
  }
  std::ranges::stable_sort(all.calls, {}, &Repeat::begin_ns);
  return all;
}

// A server may mark a step after each request. The time between two marks is then not a request's.
const Repeats* requests_among_marks(const StepQuery& query, const HostRepeats& host) {
  const auto marks =
      std::ranges::count_if(query.marks, [&](const StepMark& mark) { return query.window.holds(mark.begin_ns); });
  const auto found = std::ranges::find_if(host.scopes, [&](const Repeats& scope) {
    return scope.calls.size() >= kMinRepeats && std::abs(std::ssize(scope.calls) - marks) <= 1 + marks / 10 &&
           (names_request(scope.name) || calls_overlap(scope.calls)) && are_requests(scope, host);
  });
  return found != host.scopes.end() && !query.is_selection ? &*found : nullptr;
}

Steps steps_without_marks(const StepQuery& query, const HostRepeats& host) {
  Repeats model = of_all_threads(host, &HostRepeats::Thread::model);
  if (!is_main_work(model.calls, host)) model = {};
  for (const Repeats& scope : host.scopes) {
    if (scope.name == kEngineStep) return steps_of_calls(Basis::kScope, scope, false, host);
    if (scope.calls.size() < kMinRepeats) continue;
    if (are_requests(scope, host) && (names_request(scope.name) || is_main_work(scope.calls, host))) {
      return steps_of_calls(Basis::kScope, scope, true, host);
    }
    // A scope that runs more often than the model is a part of the model.
    const bool is_inner = !model.calls.empty() && 2 * scope.calls.size() > 3 * model.calls.size();
    if (is_inner || calls_overlap(scope.calls) || !is_main_work(scope.calls, host)) continue;
    const Repeats turns = whole_turns(scope, host.scopes);
    return steps_of_calls(Basis::kScope, turns, is_idle_between(query, host, turns.calls, Basis::kScope), host);
  }
  if (!model.calls.empty()) {
    const bool generates = model.calls.front().role == Role::kPrefill;
    return steps_of_calls(Basis::kModel, model, generates || is_idle_between(query, host, model.calls, Basis::kModel),
                          host);
  }
  const Repeats runs = of_all_threads(host, &HostRepeats::Thread::runs);
  if (!is_main_work(runs.calls, host) || static_cast<double>(runs.calls.back().end_ns - runs.calls.front().begin_ns) <
                                             kMinRunNs * static_cast<double>(runs.calls.size())) {
    return {};
  }
  return steps_of_calls(Basis::kOperators, runs, is_idle_between(query, host, runs.calls, Basis::kOperators), host);
}

// Without marks, the first call is start-up only if it is slow. So are the calls that ran beside it.
void find_slow_start(Steps& steps) {
  std::vector<double> lengths_ns;
  for (const Step& step : steps.list) {
    if (step.role == steps.list.front().role) lengths_ns.push_back(static_cast<double>(step.duration_ns()));
  }
  const Step first = steps.list.front();
  steps.start_up_end_ns = first.begin_ns;
  if (lengths_ns.size() < kMinRepeats || lengths_ns.front() <= 2 * quantile(lengths_ns, 0.5)) return;
  for (size_t at = 0; at < steps.list.size() / 2; ++at) {
    Step& step = steps.list[at];
    if (at > 0 && (step.begin_ns >= first.end_ns || step.duration_ns() < first.duration_ns() / 2)) break;
    step.role = Role::kStartUp;
    steps.start_up_end_ns = steps.list[at + 1].begin_ns;
  }
}

}  // namespace

Steps choose_steps(const StepQuery& query, HostRepeats host) {
  Steps steps;
  if (!query.unit.empty()) {
    if (!host.scopes.empty()) steps = steps_of_calls(Basis::kUnit, host.scopes.front(), true, host);
  } else if (query.marks.empty()) {
    if (query.searches) steps = steps_without_marks(query, host);
  } else if (const Repeats* requests = requests_among_marks(query, host)) {
    steps = steps_of_calls(Basis::kScope, *requests, true, host);
  } else {
    steps = steps_of_marks(query, host);
  }
  std::ranges::sort(host.generations, {}, &Generation::begin_ns);
  steps.generations = std::move(host.generations);
  return steps;
}

void finish_steps(const StepQuery& query, Steps& steps) {
  steps.is_selection = query.is_selection;
  if (steps.basis != Basis::kMarks) steps.searched = query.window;
  if (steps.list.empty()) return;
  if (steps.basis != Basis::kMarks) {
    find_slow_start(steps);
  } else if (steps.list.front().number == 0 && steps.list.size() > 1) {
    steps.list.front().role = Role::kStartUp;
    steps.start_up_end_ns = steps.list.front().end_ns;
  }
  const Window& window = query.window;
  std::erase_if(steps.list, [&](const Step& step) {
    return step.host.from_ns < window.from_ns || (query.is_selection ? step.host.to_ns : step.end_ns) > window.to_ns ||
           (step.number == 0 && steps.basis == Basis::kMarks && window.from_ns > 0);
  });
  if (!steps.steady().empty()) return;
  for (Step& step : steps.list) step.role = Role::kSteady;
  if (!steps.list.empty() || steps.start_up_end_ns >= window.to_ns) steps.start_up_end_ns = 0;
}

}  // namespace opscope::trace
