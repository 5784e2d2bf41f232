#include "plugin/session/profiler.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>

#include "base/background_thread.hpp"
#include "base/failure.hpp"
#include "exporters/text/summary_text.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/loader/libtorch.hpp"
#include "hooks/operators/collectives.hpp"
#include "plugin/control/client.hpp"
#include "plugin/control/run_list.hpp"
#include "plugin/session/endings.hpp"
#include "plugin/session/run_facts.hpp"
#include "plugin/session/session.hpp"
#include "recording/live/recover.hpp"
#include "recording/read/file_state.hpp"
#include "recording/write/gate.hpp"
#include "recording/write/thread_names.hpp"
#include "trace/model/snapshot_reasons.hpp"

namespace opscope::plugin {
namespace {

namespace gate = recording::gate;

struct Profiler {
  // Held through a start or a stop, which can wait for the disk. Taken before `brief`.
  std::mutex life_cycle;
  // Guards the members below. Never held across I/O, so a step or a switch cannot be held up by one.
  std::mutex brief;
  std::unique_ptr<Session> session;
  std::optional<Plan> pending;  // A child's run, which starts at its first use.
  uint64_t starts = 0;
  std::optional<Plan> displaced;  // A run that has given way to the program's own. Guarded by `life_cycle`.
  std::string latest_path;        // Of the live recording, or else of the last one.
};

Profiler& profiler();

thread_local int locks_held = 0;

class Lock {
 public:
  explicit Lock(std::mutex Profiler::*which) : mutex_(profiler().*which) {
    ++locks_held;
    mutex_.lock();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    mutex_.unlock();
    --locks_held;
  }

 private:
  std::mutex& mutex_;
};

void start_pending() noexcept;

void set_pending(std::optional<Plan> plan) {
  gate::on_first_use.store(plan ? start_pending : nullptr, std::memory_order_relaxed);
  profiler().pending = std::move(plan);
}

// Calls use(Session&) under the lock, or throws if `purpose` is given and there is no session.
template <typename Use>
void with_session(const char* purpose, Use use) {
  const Lock lock(&Profiler::brief);
  if (profiler().session) {
    use(*profiler().session);
  } else if (purpose != nullptr) {
    throw Failure("{}, so there is none to {}; start one first", kNoProfiler, purpose);
  }
}

std::string take_snapshot(const std::string& path) {
  std::shared_ptr<Snapshots> snapshots;
  with_session("take a snapshot of", [&](Session& session) { snapshots = session.snapshots(); });
  return snapshots->take(path);
}

// Runs on the control thread, which a stop waits for, so it must not take the life cycle's lock.
std::string answer(const std::string& verb, const std::string& argument) {
  if (verb == "snapshot") return take_snapshot(argument);
  if (verb != "status" && verb != "enable" && verb != "disable")
    throw Failure("unknown request; upgrade opscope in the job");
  std::string status;
  with_session("control", [&](Session& session) {
    if (verb != "status") session.set_wanted(verb == "enable");
    status = session.status();
  });
  return status;
}

// Runs on the watchdog's thread.
void follow_parent(const Plan& plan, std::optional<uint64_t> state) {
  if (state) {
    with_session(nullptr, [&](Session& session) { session.follow(*state); });
  } else if (plan.follows_parent && plan.parent->has_parent_stopped()) {
    // On a thread of its own, because the stop waits for this one.
    start_background_thread("opscope-stop", [index = plan.index] { stop(index); }).detach();
  }
}

// The callers of these two hold the life cycle's lock.
Run start_session(Plan plan, const hooks::TorchHook& hook) {
  if (const auto state = plan.parent ? plan.parent->parent_state(plan.parent->open_live_file()) : std::nullopt) {
    plan.follow(*state);
  }
  auto session = std::make_unique<Session>(plan, hook, answer, [plan](auto state) { follow_parent(plan, state); });
  const Lock lock(&Profiler::brief);
  session->set_wanted(plan.wanted);
  profiler().latest_path = session->path();
  profiler().session = std::move(session);
  return {plan.index, profiler().session->path()};
}

std::unique_ptr<Session> take_session(uint64_t index, bool exiting) {
  const Lock lock(&Profiler::brief);
  Profiler& live = profiler();
  if (live.pending && (index == 0 || index == live.pending->index)) {
    set_pending(std::nullopt);
    if (!exiting) hooks::load_hook().hook.set_callback({});
  }
  if (!live.session || (index != 0 && index != live.session->plan().index)) return nullptr;
  live.session->halt(exiting);
  return std::move(live.session);
}

void start_pending() noexcept {
  if (gate::on_first_use.load(std::memory_order_relaxed) == nullptr) return;
  const Lock life_cycle(&Profiler::life_cycle);
  try {
    // Only holders of this lock change it.
    const std::optional<Plan>& plan = profiler().pending;
    if (plan && !(plan->follows_parent && plan->parent->has_parent_stopped()))
      start_session(*plan, hooks::load_hook().hook);
  } catch (const std::exception& failure) {
    warn(failure.what());
  }
  const Lock lock(&Profiler::brief);
  if (profiler().pending && !profiler().session) hooks::load_hook().hook.set_callback({});
  set_pending(std::nullopt);
}

void before_fork() {
  Profiler& live = profiler();
  live.life_cycle.lock();
  live.brief.lock();
  // Made here, because the child has no live file to read it from.
  if (live.session) live.pending = plan_for_fork(live.session->plan(), live.session->parent_session());
  gate::before_fork();
}

void after_fork_in_parent() {
  gate::after_fork_in_parent();
  if (profiler().session) profiler().pending.reset();
  profiler().brief.unlock();
  profiler().life_cycle.unlock();
}

void after_fork_in_child() {
  gate::after_fork_in_child();
  profiler().displaced.reset();
  if (Session* parents = profiler().session.release()) parents->close_in_child();
  if (profiler().pending) profiler().pending->options.tracers.forked = true;  // Also if the parent had not started.
  set_pending(std::move(profiler().pending));
  profiler().brief.unlock();
  profiler().life_cycle.unlock();
}

Profiler& profiler() {
  static auto* const profiler = [] {
    auto* made = new Profiler;  // Never destroyed: other threads may call in during exit.
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    on_exit([](int status, void*) { note_exit(status); }, nullptr);  // It runs after the next one.
    std::atexit(stop_at_exit);
    return made;
  }();
  return *profiler;
}

// The callers of these two hold the life cycle's lock, and there is no run.
Run begin(Plan plan, const hooks::TorchHook& hook) {
  plan.index = ++profiler().starts;
  if (!plan.follows_parent || !plan.should_record()) return start_session(plan, hook);

  const Lock lock(&Profiler::brief);
  hook.set_callback(hooks::callback_before_start(plan.options.tracers));
  set_pending(plan);
  return {};
}

void resume_displaced() noexcept try {
  if (auto plan = std::exchange(profiler().displaced, std::nullopt)) begin(*plan, hooks::load_hook().hook);
} catch (const std::exception& failure) {
  warn(std::string("not profiling: ") + failure.what());
}

Run start_plan(const Plan& plan) {
  check_options(plan.options);
  const hooks::TorchHook& hook = hooks::load_hook().hook;  // May compile, so it is done outside the locks.
  if (is_distributed() && plan.options.mode != recording::Mode::kStats) hooks::watch_collectives();
  watch_uncaught_exceptions();
  const Lock life_cycle(&Profiler::life_cycle);
  with_session(nullptr, [&](Session& session) {
    if (session.plan().follows_parent) return;
    if (!session.plan().from_environment || plan.from_environment)
      throw Failure("a profiler is already running in this process, recording to {}; stop it first", session.path());
    profiler().displaced = session.give_way(plan.options.output);
  });
  take_session(0, false);
  try {
    return begin(plan, hook);
  } catch (...) {
    resume_displaced();
    throw;
  }
}

// A signal handler that calls exit() may have interrupted opscope itself. The live file then tells the story.
bool was_interrupted() { return locks_held > 0 || gate::is_writing(); }

void note_own_ending(recording::Ending ending) noexcept try {
  if (was_interrupted()) return;
  std::string finished;
  {
    const Lock lock(&Profiler::brief);
    if (profiler().session) return profiler().session->note_ending(ending);
    finished = profiler().latest_path;
  }
  // Without its stop, what lies there now is an older copy.
  if (recording::read_stop(File(finished, O_RDONLY | O_NONBLOCK))) recording::record_ending(finished, getpid(), ending);
} catch (const std::exception&) {  // Out of memory. The ending stays unknown.
}

}  // namespace

Run start(const Options& options) {
  Run run = start_plan(Plan(options));
  record_thread_counts(hooks::load_hook().hook);
  return run;
}

void enable() {
  start_pending();
  with_session("enable", [](Session& session) { session.set_wanted(true); });
}

void disable() {
  start_pending();
  with_session(nullptr, [](Session& session) { session.set_wanted(false); });
}

bool is_running() {
  const Lock lock(&Profiler::brief);
  return profiler().session || profiler().pending;
}

bool is_enabled() {
  if (gate::on_first_use.load(std::memory_order_relaxed) == nullptr) return gate::is_open();
  const Lock lock(&Profiler::brief);
  const auto& plan = profiler().pending;
  return plan ? plan->should_record() : gate::is_open();
}

std::optional<Options> running_options() {
  const Lock lock(&Profiler::brief);
  if (profiler().session) return profiler().session->plan().options;
  if (profiler().pending) return profiler().pending->options;
  return std::nullopt;
}

void step(StepSource source) {
  start_pending();
  with_session(nullptr, [&](Session& session) { session.step(source); });
}

std::string snapshot(const std::string& path) {
  start_pending();
  return take_snapshot(path);
}

void set_rank(Rank rank) {
  if (rank.number >= rank.world_size) {
    throw BadUsage("rank {} is not in a world of {}; ranks count from 0", rank.number, rank.world_size);
  }
  start_pending();
  {
    const Lock life_cycle(&Profiler::life_cycle);
    note_process_group(rank);
    record_rank(rank);
  }
  if (const auto options = running_options(); options && options->mode != recording::Mode::kStats)
    hooks::watch_collectives();
}

void note_exception(const std::string& name, bool fatal) {
  std::shared_ptr<Snapshots> snapshots;
  with_session(nullptr, [&](Session& session) {
    if (fatal) session.note_failure();
    if (session.plan().options.mode == recording::Mode::kFlight) snapshots = session.snapshots();
  });
  if (snapshots) snapshots->take_for(Trigger::kException, std::string(trace::kExceptionReason) + name);
}

Run stop(uint64_t index) {
  const Lock life_cycle(&Profiler::life_cycle);
  auto session = take_session(index, false);
  if (!session) return {};
  Run run{session->plan().index, session->path()};
  session.reset();
  resume_displaced();
  return run;
}

void stop_at_exit() noexcept try {
  if (was_interrupted()) return;
  const Lock life_cycle(&Profiler::life_cycle);
  auto session = take_session(0, true);
  // `opscope run` prints a table of its own, and a crowd of workers should not each print one.
  if (!session || session->plan().options.mode != recording::Mode::kStats || session->plan().parent || is_under_run()) {
    return;
  }
  const std::string path = session->path();
  session.reset();
  trace::Trace trace({path});
  warn(fmt::format("{}\n{}", path, exporters::summary_text(analysis::summarize(trace, {}))));
} catch (const std::exception& failure) {
  warn(failure.what());
}

void note_own_signal(int signal) noexcept {
  if (!is_fatal_now(signal)) return;
  const recording::Ending ending{recording::EndingKind::kSignal, static_cast<uint32_t>(signal)};
  // That is how a graceful shutdown ends. Another thread may be a watchdog, and then what is in flight is the evidence.
  if (ending.is_orderly() && recording::current_tid() == static_cast<uint32_t>(getpid())) stop_at_exit();
  note_own_ending(ending);
}

void note_exit(int status) noexcept { note_own_ending({recording::EndingKind::kExit, static_cast<uint8_t>(status)}); }

void note_child_ending(int pid, int wait_status) {
  std::filesystem::path path;
  {
    const Lock lock(&Profiler::brief);
    path = profiler().latest_path;
  }
  if (!path.empty()) finish_recordings_of(pid, wait_status, path.parent_path());
}

std::string child_variable() {
  std::string value;
  with_session(nullptr, [&](Session& session) { value = session.parent_session().encode(); });
  return value;
}

void start_if_paused_child() {
  bool paused = false;
  {
    const Lock lock(&Profiler::brief);
    paused = profiler().pending && !profiler().pending->should_record();
  }
  if (paused) start_pending();
}

void start_from_environment() noexcept try {
  static std::atomic<bool> tried{false};  // Only picks one caller, so relaxed order is enough.
  if (std::getenv(kOutputVariable) == nullptr && std::getenv(kParentVariable) == nullptr) return;
  if (!hooks::find_loaded_libtorch() || tried.exchange(true, std::memory_order_relaxed)) return;
  if (const auto plan = plan_from_environment()) start_plan(*plan);
} catch (const std::exception& failure) {
  warn(std::string("not profiling: ") + failure.what());
}

}  // namespace opscope::plugin
