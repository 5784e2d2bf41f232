#include "plugin/session/session.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "exporters/text/text.hpp"
#include "hooks/tracks.hpp"
#include "plugin/control/run_list.hpp"
#include "plugin/options/earlier_runs.hpp"
#include "plugin/options/output_path.hpp"
#include "plugin/options/rank.hpp"
#include "plugin/session/run_facts.hpp"
#include "plugin/session/workers.hpp"
#include "recording/live/recover.hpp"

namespace opscope::plugin {
namespace {

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

recording::DiskLimits disk_limits(const Plan& plan) {
  const uint32_t ranks =
      std::max({1U, rank_in_variables().value_or(Rank{}).world_size, rank_in_group().value_or(Rank{}).world_size});
  return {.max_size = plan.options.max_size,
          .min_free = plan.options.min_free,
          .ranks = ranks,
          .ranks_on_host = ranks_on_host(ranks),
          .inherited = plan.parent ? plan.parent->allowance : plan.resumed};
}

Claim claim_of(const Plan& plan) {
  if (plan.parent || plan.resumed) return Claim::kBeside;
  return plan.from_environment ? Claim::kReplaceEarlierRuns : Claim::kReplace;
}

// Recovers the live files of dead processes, because each one is large. A child recovers those of its own family (the
// processes that record beside one parent). One process on each host recovers those of earlier runs.
void recover_dead_live_files(const std::string& folder, const Plan& plan, uint32_t ranks_on_host) {
  if (plan.parent) {
    recording::recover_live_files(folder, plan.parent->family);
  } else if (rank_in_variables().value_or(Rank{}).number % ranks_on_host == 0) {
    recording::recover_live_files(folder, std::nullopt);
  }
}

}  // namespace

Session::Session(Plan plan, const hooks::TorchHook& hook, ControlServer::Handler control, Watchdog::Follow follow)
    : plan_(std::move(plan)), hook_(hook), requests_(plan_.options.slow_scopes, [this](const std::string& event) {
        if (watchdog_) watchdog_->report(Trigger::kSlowScope, event);
      }) {
  set_option(plan_.options, "output", absolute_output(plan_.options.output));  // Children may work in other folders.
  const Options& options = plan_.options;
  hooks::Metadata metadata = describe_run(options, plan_.index, hook.torch_version);
  describe_rank(plan_.parent, metadata);
  tracers_.emplace(options.tracers, options.mode != recording::Mode::kStats, metadata);
  if (plan_.parent) metadata["parent_pid"] = std::to_string(plan_.parent->parent_pid);
  if (const std::string role = worker_role(); !role.empty()) metadata["role"] = role;
  const bool has_samples = metadata.contains("stack_rate");
  recording::RecorderSettings settings{.mode = options.mode,
                                       .buffer_size = options.buffer,
                                       .disk = disk_limits(plan_),
                                       .family = plan_.parent ? plan_.parent->family : 0,
                                       .has_channel = !tracers_->empty(),
                                       .has_samples = has_samples,
                                       .metadata = std::move(metadata)};
  auto [file, path, beside] = claim_output(options.output, claim_of(plan_));
  try {
    settings.on_lost = withdraw_from_run_list;
    if (!beside.empty()) settings.metadata[kBesideKey] = beside;
    recover_dead_live_files(folder_of(path), plan_, settings.disk.ranks_on_host);
    recorder_ = std::make_unique<recording::Recorder>(std::move(file), path, settings);
    snapshots_ = std::make_shared<Snapshots>(*recorder_, *tracers_, options.max_snapshots);
    const bool has_triggers = options.hang_ns != 0 || options.slow_step.is_set() || !options.slow_scopes.empty();
    if (has_triggers || plan_.parent) {
      watchdog_.emplace(*recorder_, *snapshots_, requests_, options.hang_ns, plan_.parent, std::move(follow));
    }
    control_.emplace(std::move(control));
    hooks::scope_watcher.store(&requests_, std::memory_order_relaxed);
  } catch (...) {
    watchdog_.reset();
    recorder_.reset();
    unlink(path.c_str());
    throw;
  }
}

Session::~Session() {
  hooks::ScopeWatcher* own = &requests_;  // The next session may have started already.
  hooks::scope_watcher.compare_exchange_strong(own, nullptr, std::memory_order_relaxed);
  control_.reset();
  watchdog_.reset();
  snapshots_->close();
  tracers_->finish(exiting_);
  const std::string own_path = path();
  const std::string folder = folder_of(own_path);
  const uint64_t family = recorder_->family();
  // Remove an empty recording if it belongs to a worker, to a resumed run, or to a script that only launched others.
  // A worker that was busy in Python is kept for its samples.
  const std::string unused =
      recorder_->is_empty() && !is_busy_worker() && (plan_.parent || plan_.resumed || has_launched_others()) ? path()
                                                                                                             : "";
  if (!plan_.parent) warn_of_unused_steps();
  const bool is_lost = !recorder_->is_at_its_path();  // If so, the folder may hold a restored backup.
  recorder_.reset();
  if (plan_.is_private) withdraw_from_run_list(own_path);
  if (!unused.empty()) unlink(unused.c_str());
  if (may_have_children_ && !is_lost) recording::recover_live_files(folder, family);
}

bool Session::has_launched_others() const {
  if (!plan_.from_environment || !should_record()) return false;
  const auto recordings = read_run_list();
  return !recordings.empty() && recordings.back() != path() && !is_distributed();
}

void Session::note_failure() {
  recorder_->add_stop_flag(recording::kFailed);
  hooks::tracks::set_metadata("failed", "an uncaught exception");
}

Plan Session::give_way(const std::string& output) {
  hooks::tracks::set_metadata(
      "handover_warning",
      fmt::format("this recording ends where the program started a profile of its own, which is in {}",
                  output.empty() ? "opscope-{pid}.opscope" : output));
  Plan rest = plan_;
  rest.resumed = recorder_->budget().allowance();
  return rest;
}

void Session::warn_of_unused_steps() const {
  for (const std::string& name : recorder_->is_empty() ? std::vector<std::string>() : requests_.unseen()) {
    warn(fmt::format("{}: `slow_scope` names '{}', but this process ran no scope of that name", path(), name));
  }
  const uint64_t step = plan_.steps.number();
  if (plan_.options.steps && step < plan_.options.steps->first()) {
    warn(fmt::format("{}: this process ended in step {}, before the first step that `steps` selects{}", path(), step,
                     step == 0 ? "; call opscope.step() to mark them" : ""));
  } else if (plan_.options.slow_step.is_set() && step == 0 && !recorder_->is_empty()) {
    warn(fmt::format("{}: `slow_step` is set, but the job had no steps; call opscope.step() to mark them", path()));
  }
}

void Session::follow(uint64_t parent_state) {
  if (plan_.parent_state == parent_state) return;
  plan_.follow(parent_state);
  set_wanted(plan_.wanted);
}

void Session::set_wanted(bool wanted) {
  plan_.wanted = wanted;
  recorder_->set_state(recording::kSwitchedOff, !wanted);
  recorder_->set_state(recording::kOutsideSteps, !plan_.is_in_window());
  const int64_t now_ns = recording::monotonic_ns();
  enabled_ns_ += now_ns - enabled_since_ns_.value_or(now_ns);
  enabled_since_ns_ = should_record() ? std::optional(now_ns) : std::nullopt;
  // The gate opens last and closes first, so that the recording never covers a time in which operators went unseen.
  if (!should_record()) {
    recorder_->disable();
    tracers_->stop();
    requests_.forget_open_calls();
  }
  if (!hooks::set_hook(should_record() ? tracers_->hook() : hooks::OperatorHook{})) {
    throw Failure("cannot register the operator callback with LibTorch; free some memory and try again");
  }
  if (should_record()) {
    tracers_->start();
    recorder_->enable();
  }
}

void Session::step(StepSource source) {
  if (source == StepSource::kOptimizer) requests_.note_training();
  if (!plan_.steps.counts(source)) return;
  const bool was_recording = should_record();
  const bool was_in_window = plan_.is_in_window();
  if (!std::exchange(plan_.has_own_steps, true)) record_thread_counts(hook_);
  const bool slow = plan_.steps.advance(source, recording::monotonic_ns(), requests_.take_idle_ns());
  if (was_recording || should_record()) recorder_->mark_step(plan_.steps.number());
  if (was_in_window != plan_.is_in_window()) set_wanted(plan_.wanted);
  if (slow && was_recording && watchdog_) {
    watchdog_->report(Trigger::kSlowStep, fmt::format("step {} was slow", plan_.steps.number() - 1));
  }
}

void Session::open_window(const hooks::TracerSettings& wanted, ProfileWindow& window) {
  window.recording = recorder_->id();
  window.stored_size = recorder_->stored_size();
  window.dropped = recorder_->losses().total();
  window.path = path();
  tracers_->add(wanted);
  ++open_windows_;
  set_wanted(plan_.wanted);
}

bool Session::close_window(const ProfileWindow& window) {
  if (window.recording != recorder_->id()) return false;
  if (--open_windows_ == 0) tracers_->remove_added();
  set_wanted(plan_.wanted);
  return true;
}

Options Session::options() const {
  Options options = plan_.options;
  options.tracers = tracers_->settings();
  return options;
}

void Session::halt(bool exiting) {
  recorder_->disable();
  // At exit the callback stays. Removing it would make daemon threads read a list that LibTorch is about to destroy.
  exiting_ = exiting;
  if (exiting) {
    recorder_->add_stop_flag(recording::kAtExit);
  } else {
    hooks::set_hook({});
    tracers_->stop();
  }
}

std::string Session::status() const {
  const char* state = should_record() ? "enabled" : (plan_.wanted ? "waiting for its steps" : "disabled");
  const int64_t now_ns = recording::monotonic_ns();
  std::string times =
      fmt::format("enabled_ns\t{}\nstep_times\t{}\n", enabled_ns_ + now_ns - enabled_since_ns_.value_or(now_ns),
                  plan_.steps.times().text());
  for (const auto& [name, buckets] : requests_.times())
    times += fmt::format("request_times\t{}{}\n", buckets.text(), exporters::printable(clip_text(name, 200)));
  return times + fmt::format("state\t{}\nmode\t{}\nstep\t{}\ndropped\t{}\nsnapshots\t{}\nsize_bytes\t{}\npath\t{}",
                             state, name_of(plan_.options.mode), plan_.steps.number(), recorder_->losses().total(),
                             snapshots_->count(), recorder_->stored_size(), path());
}

ParentSession Session::parent_session() {
  may_have_children_ = !plan_.is_private;
  return {recorder_->family(),
          recorder_->id(),
          path(),
          plan_.options,
          getpid(),
          rank_variables(),
          recorder_->budget().allowance()};
}

void Session::close_in_child() noexcept {
  hooks::scope_watcher.store(nullptr, std::memory_order_relaxed);
  recorder_->close_in_child();
  tracers_->abandon_in_child();
  if (watchdog_) watchdog_->close_in_child();
  if (control_) control_->close_in_child();
}

}  // namespace opscope::plugin
