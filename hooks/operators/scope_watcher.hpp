// Lets the profiler's triggers see scopes begin and end, as they happen.
#pragma once

#include <atomic>
#include <string_view>

#include "recording/format/layout.hpp"

namespace opscope::hooks {

// Its methods run on the job's threads, inside the gate. So none is running once the gate has closed.
class ScopeWatcher {
 public:
  virtual ~ScopeWatcher() = default;
  virtual void begin(recording::Key key, std::string_view name) noexcept = 0;
  // Called for every keyed span, and so also for keys that begin() has not seen.
  virtual void end(recording::Key key) noexcept = 0;
};

// Changed only while the gate is closed. Opening the gate publishes it, so relaxed order is enough.
inline std::atomic<ScopeWatcher*> scope_watcher{nullptr};

}  // namespace opscope::hooks
