#include "plugin/session/life_cycle.hpp"

#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/background_thread.hpp"
#include "base/failure.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/loader/libtorch.hpp"
#include "hooks/operators/collectives.hpp"
#include "plugin/session/control_requests.hpp"
#include "plugin/session/endings.hpp"
#include "plugin/session/profiler_state.hpp"
#include "plugin/session/run_facts.hpp"
#include "recording/write/gate.hpp"

namespace opscope::plugin {
namespace {

// Runs on the watchdog's thread.
void follow_parent(const Plan& plan, std::optional<uint64_t> state) {
  if (state) {
    with_session(nullptr, [&](Session& session) { session.follow(*state); });
  } else if (plan.follows_parent && plan.parent->has_parent_stopped()) {
    // The stop waits for the watchdog's thread to end, so it must run on another thread.
    start_background_thread("opscope-stop", [index = plan.index] { stop(index); }).detach();
  }
}

// The caller holds `life_cycle_mutex`.
Run start_session(Plan plan, const hooks::TorchHook& hook) {
  if (const auto state = plan.parent ? plan.parent->parent_state(plan.parent->open_live_file()) : std::nullopt) {
    plan.follow(*state);
  }
  auto session =
      std::make_unique<Session>(plan, hook, answer_request, [plan](auto state) { follow_parent(plan, state); });
  const Lock lock(&Profiler::state_mutex);
  session->set_wanted(plan.wanted);
  profiler().latest_path = session->path();
  profiler().session = std::move(session);
  return {plan.index, profiler().session->path()};
}

// Starts the run, or makes it pending. The caller holds `life_cycle_mutex`, and no run is active.
Run begin_run(Plan plan, const hooks::TorchHook& hook) {
  plan.index = ++profiler().starts;
  if (!plan.follows_parent || !plan.should_record()) return start_session(plan, hook);

  const Lock lock(&Profiler::state_mutex);
  hooks::set_hook({hooks::callback_before_start(plan.options.tracers)});
  set_pending(plan);
  return {};
}

// The caller holds `life_cycle_mutex`, and no run is active.
void resume_displaced() noexcept try {
  if (auto plan = std::exchange(profiler().displaced, std::nullopt)) begin_run(*plan, hooks::load_hook().hook);
} catch (const std::exception& failure) {
  warn(std::string("not profiling: ") + failure.what());
}

Run start_plan(const Plan& plan) {
  check_options(plan.options);
  const hooks::TorchHook& hook = hooks::load_hook().hook;  // This may compile the hook, so no lock is held.
  if (is_distributed() && plan.options.mode != recording::Mode::kStats) hooks::watch_collectives();
  watch_uncaught_exceptions();
  const Lock life_cycle(&Profiler::life_cycle_mutex);
  with_session(nullptr, [&](Session& session) {
    if (session.plan().follows_parent) return;
    if (session.plan().is_private)
      throw Failure("a torch.profiler profile is running on opscope; start opscope before that profile, or after it");
    if (!session.plan().from_environment || plan.from_environment)
      throw Failure("a profiler is already running in this process, recording to {}; stop it first", session.path());
    profiler().displaced = session.give_way(plan.options.output);
  });
  take_session(0, false);
  try {
    return begin_run(plan, hook);
  } catch (...) {
    resume_displaced();
    throw;
  }
}

}  // namespace

Run start(const Options& options) {
  Run run = start_plan(Plan(options));
  record_thread_counts(hooks::load_hook().hook);
  return run;
}

Run start_private(const Options& options) {
  Plan plan(options);
  plan.is_private = true;
  plan.wanted = false;
  return start_plan(plan);
}

void start_from_environment() noexcept try {
  static std::atomic<bool> tried{false};  // Only picks one caller, so relaxed order is enough.
  if (std::getenv(kOutputVariable) == nullptr && std::getenv(kParentVariable) == nullptr) return;
  if (!hooks::find_loaded_libtorch() || tried.exchange(true, std::memory_order_relaxed)) return;
  if (const auto plan = plan_from_environment()) start_plan(*plan);
} catch (const std::exception& failure) {
  warn(std::string("not profiling: ") + failure.what());
}

void start_pending() noexcept {
  if (recording::gate::on_first_use.load(std::memory_order_relaxed) == nullptr) return;
  const Lock life_cycle(&Profiler::life_cycle_mutex);
  try {
    // `pending` changes only under `life_cycle_mutex`, so `state_mutex` is not needed to read it.
    const std::optional<Plan>& plan = profiler().pending;
    if (plan && !plan->is_private && !(plan->follows_parent && plan->parent->has_parent_stopped()))
      start_session(*plan, hooks::load_hook().hook);
  } catch (const std::exception& failure) {
    warn(failure.what());
  }
  const Lock lock(&Profiler::state_mutex);
  if (profiler().pending && !profiler().session) hooks::set_hook({});
  set_pending(std::nullopt);
}

void start_if_paused_child() {
  bool paused = false;
  {
    const Lock lock(&Profiler::state_mutex);
    paused = profiler().pending && !profiler().pending->should_record();
  }
  if (paused) start_pending();
}

Run stop(uint64_t index) {
  const Lock life_cycle(&Profiler::life_cycle_mutex);
  bool is_private = false;
  with_session(nullptr, [&](Session& session) { is_private = session.plan().is_private; });
  if (index == 0 && is_private) return {};  // Only the profile that started it may end it.
  auto session = take_session(index, false);
  if (!session) return {};
  Run run{session->plan().index, session->path()};
  session.reset();
  resume_displaced();
  return run;
}

void set_pending(std::optional<Plan> plan) {
  recording::gate::on_first_use.store(plan ? start_pending : nullptr, std::memory_order_relaxed);
  profiler().pending = std::move(plan);
}

std::unique_ptr<Session> take_session(uint64_t index, bool exiting) {
  const Lock lock(&Profiler::state_mutex);
  Profiler& live = profiler();
  if (live.pending && (index == 0 || index == live.pending->index)) {
    set_pending(std::nullopt);
    if (!exiting) hooks::set_hook({});
  }
  if (!live.session || (index != 0 && index != live.session->plan().index)) return nullptr;
  live.session->halt(exiting);
  return std::move(live.session);
}

}  // namespace opscope::plugin
