// One run of the profiler, from its start to its stop: the recording, its steps, and the threads that watch over it.
// The calls come one at a time, under the profiler's lock. Only snapshots() may be used beside them.
#pragma once

#include <memory>
#include <optional>

#include "hooks/torch/abi.hpp"
#include "plugin/control_server.hpp"
#include "plugin/heritage.hpp"
#include "plugin/snapshots.hpp"
#include "plugin/steps.hpp"
#include "plugin/watchdog.hpp"
#include "recording/recorder.hpp"

namespace opscope::plugin {

struct Plan {
  explicit Plan(const Options& given) : options(given), steps(given.steps, given.slow_step), wanted(!given.paused) {}

  Options options;
  StepCounter steps;
  bool wanted;  // The user's switch. Operators are recorded while it is on and the step is in its window.
  std::optional<Heritage> parent;
  bool follows_parent = false;  // Nobody asked for this run. It ends with the parent's, or gives way to a start.
  uint64_t index = 0;
};

class Session {
 public:
  // Starts disabled. `control` answers the socket, and `on_parent_stop` is called from another thread.
  Session(Plan plan, const hooks::TorchHook& hook, ControlServer::Handler control,
          std::function<void()> on_parent_stop);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void set_wanted(bool wanted);
  void step(StepSource source);
  // Ends the recording of operators at once. The destructor then does the part that can wait for the disk.
  void halt(bool exiting);

  const Plan& plan() const { return plan_; }
  const std::string& path() const { return recorder_->path(); }
  const std::shared_ptr<Snapshots>& snapshots() const { return snapshots_; }
  // Lines of a key, a tab and a value, with the path last.
  std::string status() const;
  Heritage heritage();

  // The object must then be leaked, because its threads are gone.
  void close_in_child() noexcept;

 private:
  bool should_record() const { return plan_.wanted && plan_.steps.is_in_window(); }

  Plan plan_;
  const hooks::TorchHook& hook_;
  std::unique_ptr<recording::Recorder> recorder_;
  std::shared_ptr<Snapshots> snapshots_;
  std::optional<Watchdog> watchdog_;
  std::optional<ControlServer> control_;
  bool may_have_children_ = false;
};

}  // namespace opscope::plugin
