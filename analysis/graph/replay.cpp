#include "analysis/graph/replay.hpp"

#include <algorithm>
#include <deque>
#include <queue>

#include "analysis/graph/thread_replay.hpp"
#include "base/parallel.hpp"

namespace opscope::analysis {
namespace {

// Takes the threads and streams of one process forward in the order of their measured times.
class ProcessReplay {
 public:
  explicit ProcessReplay(Stage stage) : stage_(std::move(stage)), streams_(stage_), threads_(stage_, streams_) {
    for (size_t index = 0; index < threads_.threads().size(); ++index) plan_thread(index);
    for (size_t index = 0; index < streams_.streams().size(); ++index) plan_launch(index);
  }

  int64_t next_ns() const { return agenda_.empty() ? trace::Window::kNoEnd : agenda_.top().ns; }
  std::optional<uint64_t> awaited_meeting() const {
    return awaited_ && !stage_.meetings.is_complete(*awaited_) ? awaited_ : std::nullopt;
  }

  void run_until(int64_t limit_ns) {
    for (awaited_.reset(); !agenda_.empty() && next_ns() <= limit_ns && !awaited_;) {
      const Event event = agenda_.top();
      agenda_.pop();
      if (event.kind <= kIdleThread) run_thread(event.index, limit_ns);
      if (event.kind == kLaunch) launch(event.index);
      if (event.kind != kStream) continue;
      Stream& stream = streams_.streams()[event.index];
      awaited_ = streams_.advance(stream);
      plan(StreamReplay::next_time(stream), kStream, event.index);
    }
  }

  // Workers that had time to spare may become the limit.
  double finish() {
    const double workers_ns =
        ThreadReplay::is_bound_by_workers(stage_.timeline)
            ? 0
            : std::min(stage_.timeline.workers.busy_share, 1.0) * mean_step_ns(stage_.timeline.steps);
    const double step_ns = stage_.steps.finish();
    return stage_.effects.is_ignored() ? 0 : std::max(step_ns, workers_ns * stage_.effects.kept_in_workers());
  }

 private:
  enum Kind : uint8_t { kThread, kIdleThread, kLaunch, kStream };  // In the order in which they go at the same moment.
  struct Event {
    int64_t ns;
    Kind kind;
    size_t index;

    bool operator<(const Event& other) const {
      return std::tie(ns, kind, index) > std::tie(other.ns, other.kind, other.index);
    }
  };

  void plan(int64_t ns, Kind kind, size_t index) {
    if (ns != trace::Window::kNoEnd) agenda_.push({ns, kind, index});
  }

  // A thread that is in no operator may be waiting for one that ends at the same moment.
  void plan_thread(size_t index) {
    const ReplayedThread& thread = threads_.threads()[index];
    plan(thread.stop_ns, stage_.timeline.places[thread.piece.place].has(Place::kInOperator) ? kThread : kIdleThread,
         index);
  }

  void plan_launch(size_t index) {
    Stream& stream = streams_.streams()[index];
    if (const WorkItem* item = StreamReplay::next_item(stream))
      plan(StreamReplay::launch_time(stream, *item), kLaunch, index);
  }

  void run_thread(size_t index, int64_t limit_ns) {
    threads_.run(threads_.threads()[index], std::min(limit_ns, next_ns()));
    plan_thread(index);
  }

  void launch(size_t index) {
    Stream& stream = streams_.streams()[index];
    const bool was_idle = StreamReplay::next_time(stream) == trace::Window::kNoEnd;
    streams_.launch(stream, threads_.launcher_of(stream, *StreamReplay::next_item(stream)));
    if (was_idle) plan(StreamReplay::next_time(stream), kStream, index);
    plan_launch(index);
  }

  Stage stage_;
  StreamReplay streams_;
  ThreadReplay threads_;
  std::priority_queue<Event> agenda_;
  std::optional<uint64_t> awaited_;
};

// The ranks take turns, so that none runs far ahead of the others.
void run_together(std::deque<ProcessReplay>& processes, Meetings& meetings) {
  constexpr int64_t kTurnNs = 5'000'000;
  while (true) {
    ProcessReplay& next = *std::ranges::min_element(processes, {}, [](const ProcessReplay& process) {
      return std::tuple(process.next_ns() == trace::Window::kNoEnd, process.awaited_meeting().has_value(),
                        process.next_ns());
    });
    if (next.next_ns() == trace::Window::kNoEnd) return;
    if (const auto key = next.awaited_meeting()) meetings.give_up(*key);
    next.run_until(std::min(next.next_ns(), trace::Window::kNoEnd - kTurnNs) + kTurnNs);
  }
}

}  // namespace

double mean_step_ns(const trace::Steps& steps) {
  double total_ns = 0;
  for (const trace::Step& step : steps.steady()) total_ns += static_cast<double>(step.duration_ns());
  return steps.steady().empty() ? 0 : total_ns / static_cast<double>(steps.steady().size());
}

std::vector<trace::Steps> steps_of_all(trace::Trace& trace) {
  std::vector<trace::Steps> steps(trace.processes().size());
  in_parallel(steps.size(), [&](size_t process) { steps[process] = trace.steps_of(process); });
  return steps;
}

std::vector<ReplayedProcess> choose_processes(const trace::Trace& trace, std::vector<trace::Steps> steps,
                                              std::span<const Change> changes) {
  const auto is_straggler = [&](size_t process) {
    return std::ranges::any_of(changes, [&](const Change& change) {
      return change.target == Change::Target::kStraggler && trace.processes()[process].rank == change.rank;
    });
  };
  // A process with a single step is no measure for one with many.
  std::vector<std::tuple<bool, bool, double, size_t>> order;
  for (size_t process = 0; process < steps.size(); ++process) {
    const size_t count = steps[process].steady().size();
    if (count > 0)
      order.emplace_back(trace.processes()[process].rank.has_value(), count > 1, mean_step_ns(steps[process]), process);
  }
  if (order.empty()) return {};
  std::ranges::sort(order, std::greater());
  std::vector<size_t> chosen{std::get<size_t>(order.front())};
  for (const trace::Attempt& attempt : trace.attempts()) {
    if (std::ranges::count(attempt, chosen.front()) == 0) continue;
    for (const auto& entry : std::span(order).subspan(1)) {
      if (std::ranges::count(attempt, std::get<size_t>(entry)) > 0) chosen.push_back(std::get<size_t>(entry));
    }
  }
  std::stable_partition(chosen.begin() + 1, chosen.end(), is_straggler);
  chosen.resize(std::min(chosen.size(), JobReplay::kMaxProcesses));
  std::vector<ReplayedProcess> processes;
  processes.reserve(chosen.size());
  for (const size_t process : chosen) processes.push_back({process, std::move(steps[process])});
  return processes;
}

JobReplay::JobReplay(trace::Trace& trace, std::vector<ReplayedProcess> processes,
                     std::vector<trace::Window> run_windows, const trace::Progress& progress)
    : timelines_(processes.size()), observed_(processes.size()) {
  in_parallel(processes.size(), [&](size_t index) {
    timelines_[index] = std::make_unique<Timeline>();
    read_timeline(trace, processes[index].process, std::move(processes[index].steps),
                  index == 0 ? progress : trace::Progress(), *timelines_[index]);
  });
  PathLog log = new_log(std::move(run_windows));
  unchanged_ = replay({}, &log, true);
}

PathLog JobReplay::new_log(std::vector<trace::Window> run_windows) const {
  std::vector<size_t> processes;
  processes.reserve(size());
  for (const auto& timeline : timelines_) processes.push_back(timeline->process);
  return {std::move(processes), std::move(run_windows)};
}

double JobReplay::measured_step_ns() const { return mean_step_ns(timeline(0).steps); }

ReplayResult JobReplay::replay(std::span<const Change> changes, PathLog* log, bool observes) {
  Meetings meetings;
  std::deque<ProcessReplay> processes;
  bool has_walker = false;
  for (size_t index = 0; index < size(); ++index) {
    Timeline& own = *timelines_[index];
    for (const trace::CollectiveCall& call : own.collectives.calls) {
      if (call.is_finished() && trace::synchronises(own.collectives.names[call.name]))
        meetings.expect(own.collectives.key_of(call));
    }
    Effects effects(own, changes);
    const bool walks = !effects.is_ignored() && !std::exchange(has_walker, true);
    processes.emplace_back(Stage{own, index, std::move(effects), log, StepClock(own, index, log, walks), meetings,
                                 observes ? &observed_[index] : nullptr});
  }
  run_together(processes, meetings);
  ReplayResult result;
  for (size_t index = 0; index < size(); ++index) {
    // A rank whose steps cannot be compared with the first one's does not count.
    const double step_ns = processes[index].finish();
    if (mean_step_ns(timeline(index).steps) <= measured_step_ns()) result.step_ns = std::max(result.step_ns, step_ns);
  }
  if (log != nullptr) result.path = log->finish();
  return result;
}

// The budget is time that a finding saw the job lose, so it is taken out of the critical path.
double JobReplay::share_for_budget(const Change& change) const {
  std::vector<Reach> reaches;
  reaches.reserve(size());
  for (const auto& timeline : timelines_) reaches.emplace_back(*timeline, change);
  double critical_ns = 0;
  for (const auto& [key, ns] : unchanged_.path.ns) {
    const auto& [process, place, part] = key;
    if (part != PathPart::kWorkers && part < PathPart::kAwaiting)
      critical_ns += ns * reaches[process].share_at(place, 0);
  }
  return std::min(1.0, static_cast<double>(change.budget_ns) / std::max(critical_ns, 1.0));
}

ReplayResult JobReplay::with(std::vector<Change> changes, bool finds_path) {
  double trimmed_ns = 0;
  for (Change& change : changes) {
    if (change.target == Change::Target::kSlowSteps) {
      trimmed_ns += static_cast<double>(change.budget_ns) / static_cast<double>(step_count());
    } else if (change.budget_ns != 0) {
      change.kept = 1 - share_for_budget(change);
    }
  }
  PathLog log = new_log({});
  ReplayResult result = replay(changes, finds_path ? &log : nullptr, false);
  result.step_ns *= std::max(0.0, 1 - trimmed_ns / std::max(measured_step_ns(), 1.0));
  return result;
}

double JobReplay::reached_ns(const Change& change) const {
  double most_ns = 0;
  for (size_t index = 0; index < size(); ++index) {
    double total_ns = 0;
    const Reach reach(timeline(index), change);
    const std::vector<double>& place_ns = observed_[index].place_ns;
    for (PlaceId place = 0; place < place_ns.size(); ++place) {
      if (observed_[index].place_counts[place] > 0)
        total_ns += std::max(place_ns[place], 1.0) * reach.share_at(place, 0);
    }
    const trace::Window steady = timeline(index).steady_window();
    const Workers& workers = timeline(index).workers;
    total_ns += reach.share_in_workers() * workers.busy_share * workers.count *
                static_cast<double>(steady.to_ns - steady.from_ns);
    for (const LooseScope& scope : reach.loose_scopes())
      total_ns +=
          steady.holds(scope.window.from_ns) ? static_cast<double>(scope.window.to_ns - scope.window.from_ns) : 0;
    most_ns = std::max(most_ns, total_ns);
  }
  return most_ns;
}

}  // namespace opscope::analysis
