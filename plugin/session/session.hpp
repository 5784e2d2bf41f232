// One run of the profiler, from its start to its stop: the recording, its steps, the watchdog and the control server.
// Callers hold the profiler's lock. Only the object that snapshots() returns may be used without the lock.
#pragma once

#include <memory>
#include <optional>

#include "hooks/tracers.hpp"
#include "plugin/control/server.hpp"
#include "plugin/session/parent_session.hpp"
#include "plugin/session/plan.hpp"
#include "plugin/session/profile_window.hpp"
#include "plugin/triggers/snapshots.hpp"
#include "plugin/triggers/steps.hpp"
#include "plugin/triggers/watchdog.hpp"
#include "recording/store/recorder.hpp"

namespace opscope::plugin {

class Session {
 public:
  // The session starts disabled. `control` answers the control socket. In a child process, the watchdog calls `follow`.
  Session(Plan plan, const hooks::TorchHook& hook, ControlServer::Handler control, Watchdog::Follow follow);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Enables or disables the profiler.
  void set_wanted(bool wanted);
  void step(StepSource source);
  void follow(uint64_t parent_state);
  void note_failure();
  void note_ending(recording::Ending ending) { recorder_->set_ending(ending); }
  // Notes in the recording that the program is starting a profile of its own. Returns the plan that resumes this run.
  Plan give_way(const std::string& output);
  // Fills in the window, except for `own_run`.
  void open_window(const hooks::TracerSettings& wanted, ProfileWindow& window);
  // Returns false if the window belongs to another recording.
  bool close_window(const ProfileWindow& window);
  // Stops recording operators at once. The destructor does the rest of the stop, which can wait for the disk.
  void halt(bool exiting);

  // The plan's options, with the tracers that windows have added.
  Options options() const;
  const Plan& plan() const { return plan_; }
  const std::string& path() const { return recorder_->path(); }
  const std::shared_ptr<Snapshots>& snapshots() const { return snapshots_; }
  // Returns lines of the form "KEY<tab>VALUE". The path comes last, because it may contain any character.
  std::string status() const;
  ParentSession parent_session();

  // Call this in a forked child, and then leak the object: its threads do not exist there.
  void close_in_child() noexcept;

 private:
  bool should_record() const { return plan_.should_record() || open_windows_ > 0; }
  bool has_launched_others() const;
  void warn_of_unused_steps() const;

  Plan plan_;
  const hooks::TorchHook& hook_;
  std::optional<hooks::Tracers> tracers_;
  std::unique_ptr<recording::Recorder> recorder_;
  std::shared_ptr<Snapshots> snapshots_;
  Requests requests_;
  std::optional<Watchdog> watchdog_;
  std::optional<ControlServer> control_;
  size_t open_windows_ = 0;
  int64_t enabled_ns_ = 0;  // Until `enabled_since_ns_`.
  std::optional<int64_t> enabled_since_ns_;
  bool may_have_children_ = false;
  bool exiting_ = false;
};

}  // namespace opscope::plugin
