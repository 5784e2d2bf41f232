// Creates the tracers of one recording, and starts and stops them together. Any thread may call a Tracers, but only
// flush() may overlap another call.
#pragma once

#include <memory>
#include <vector>

#include "hooks/operators/hook_choice.hpp"
#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Returns the callback settings for a recording that its first operator will start, as in a forked child. That operator
// is filtered and sampled like any other. The tracers do not exist yet, so the callback asks for everything that any of
// them could need.
Callback callback_before_start(const TracerSettings& settings);

class Tracers {
 public:
  // Prepares the tracers that the settings ask for. Without a timeline (stats mode), there are no built-in tracers, and
  // only the filter applies.
  Tracers(const TracerSettings& settings, bool has_timeline, Metadata& metadata);

  bool empty() const { return tracers_.empty(); }
  const OperatorHook& hook() const { return hook_; }

  // start() does nothing if the tracers are already started, and stop() does nothing if they are stopped.
  void start() noexcept;
  void stop() noexcept;
  void flush() const noexcept;
  void finish(bool exiting) noexcept;
  void abandon_in_child() noexcept;

 private:
  std::vector<std::unique_ptr<Tracer>> tracers_;
  OperatorHook hook_;
  bool started_ = false;
};

}  // namespace opscope::hooks
