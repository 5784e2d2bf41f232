// Times requests and the scopes that `slow_scope` names, and keeps track of whether a server has one open. The time in
// which it has none is idleness, which is neither a slow step nor a hang. Any thread may call it.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <unordered_map>

#include "hooks/operators/scope_watcher.hpp"
#include "plugin/triggers/steps.hpp"

namespace opscope::plugin {

class Requests final : public hooks::ScopeWatcher {
 public:
  // Receives a sentence that says which call was slow.
  using Report = std::function<void(const std::string& event)>;

  Requests(const std::vector<SlowScope>& scopes, Report report);

  void begin(recording::Key key, std::string_view name) noexcept override;
  void end(recording::Key key) noexcept override;

  // A job that trains is no server, whatever its scopes are called.
  void note_training();
  // Call it when the profiler is disabled, because the open scopes' ends are then never seen.
  void forget_open_calls();
  // Whether the job has had requests, and has none now.
  bool is_idle() const;
  // Returns the time without a request since the previous call. It is 0 until the job has had one.
  int64_t take_idle_ns();
  // By the scope's name.
  using Times = std::map<std::string, DurationBuckets, std::less<>>;
  Times times() const;
  // The names in `slow_scope` that no scope has had.
  std::vector<std::string> unseen() const;

 private:
  struct Watched {
    std::string name;
    SlowCalls calls;
    bool is_seen = false;
  };
  struct Call {
    int64_t begin_ns;
    Watched* watched;  // Null for a request that `slow_scope` does not name.
    DurationBuckets* times;
  };

  std::vector<Watched> watched_;  // The names never change.
  const Report report_;
  // The size of `open_`, so that the end of another span need not take the lock. A scope's begin happens before its
  // end, so relaxed order is enough.
  std::atomic<size_t> open_count_{0};

  mutable std::mutex mutex_;
  std::unordered_map<recording::Key, Call> open_;
  Times times_;
  std::optional<int64_t> idle_since_ns_;
  int64_t idle_ns_ = 0;
  bool is_training_ = false;
};

}  // namespace opscope::plugin
