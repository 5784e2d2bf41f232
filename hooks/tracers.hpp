// Creates the tracers of one recording, and starts and stops them together. Any thread may call a Tracers, but only
// flush() may overlap another call.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "hooks/operators/hook_choice.hpp"
#include "hooks/tracer.hpp"

namespace opscope::hooks {

// Returns the callback settings for a recording that its first operator will start, as in a forked child. That operator
// is filtered and sampled like any other. The tracers do not exist yet, so the callback asks for everything that any of
// them could need.
Callback callback_before_start(const TracerSettings& settings);

// The key of the warning that a recording gets when a profile adds tracers to it.
inline constexpr const char* kAddedTracersKey = "added_tracers_warning";

class Tracers {
 public:
  // Prepares the tracers that the settings ask for. Without a timeline (stats mode), there are no built-in tracers, and
  // only the filter applies.
  Tracers(const TracerSettings& settings, bool has_timeline, Metadata& metadata);

  bool empty() const { return tracers_.empty(); }
  const OperatorHook& hook() const { return hook_; }

  // Adds `shapes`, `stacks`, `modules` and `memory` to the running recording, where `wanted` has them and it does not.
  // The caller then sets hook() again. Call build_hooks_for() first, without a lock, because that may run a compiler.
  void add(const TracerSettings& wanted);
  void remove_added();
  static void build_hooks_for(const TracerSettings& wanted);
  // Includes the added tracers.
  const TracerSettings& settings() const { return settings_; }

  // start() does nothing if the tracers are already started, and stop() does nothing if they are stopped.
  void start() noexcept;
  void stop() noexcept;
  void flush() const noexcept;
  void finish(bool exiting) noexcept;
  void abandon_in_child() noexcept;

 private:
  // Sets the observers of all tracers, and what they need of the hook. Returns why one needs the callback, or null.
  const char* connect_observers();

  const TracerSettings own_settings_;
  TracerSettings settings_;
  std::vector<std::unique_ptr<Tracer>> tracers_;
  std::vector<std::unique_ptr<Tracer>> added_;  // None of these has anything to flush.
  std::set<std::string_view> ever_added_;
  OperatorHook hook_;
  bool started_ = false;
};

}  // namespace opscope::hooks
