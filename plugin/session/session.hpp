// One run of the profiler, from its start to its stop: the recording, its steps, and the threads that watch over it.
// The calls come one at a time, under the profiler's lock. Only snapshots() may be used beside them.
#pragma once

#include <memory>
#include <optional>

#include "hooks/tracers.hpp"
#include "plugin/control/server.hpp"
#include "plugin/session/parent_session.hpp"
#include "plugin/session/plan.hpp"
#include "plugin/triggers/snapshots.hpp"
#include "plugin/triggers/steps.hpp"
#include "plugin/triggers/watchdog.hpp"
#include "recording/store/recorder.hpp"

namespace opscope::plugin {

class Session {
 public:
  // Starts disabled. `control` answers the socket, and in a child, the watchdog's thread calls `follow`.
  Session(Plan plan, const hooks::TorchHook& hook, ControlServer::Handler control, Watchdog::Follow follow);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void set_wanted(bool wanted);
  void step(StepSource source);
  void follow(uint64_t parent_state);
  void note_failure();
  void note_ending(recording::Ending ending) { recorder_->set_ending(ending); }
  // Notes that the program is starting a profile of its own, and returns the plan to go on with after that.
  Plan give_way(const std::string& output);
  // Ends the recording of operators at once. The destructor then does the part that can wait for the disk.
  void halt(bool exiting);

  const Plan& plan() const { return plan_; }
  const std::string& path() const { return recorder_->path(); }
  const std::shared_ptr<Snapshots>& snapshots() const { return snapshots_; }
  // Lines of a key, a tab and a value, with the path last.
  std::string status() const;
  ParentSession parent_session();

  // The object must then be leaked, because its threads are gone.
  void close_in_child() noexcept;

 private:
  bool should_record() const { return plan_.should_record(); }
  bool has_launched_others() const;
  void warn_of_unused_steps() const;

  Plan plan_;
  const hooks::TorchHook& hook_;
  std::optional<hooks::Tracers> tracers_;
  std::unique_ptr<recording::Recorder> recorder_;
  std::shared_ptr<Snapshots> snapshots_;
  std::optional<Watchdog> watchdog_;
  std::optional<ControlServer> control_;
  bool may_have_children_ = false;
  bool exiting_ = false;
};

}  // namespace opscope::plugin
