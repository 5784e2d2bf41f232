// Begins and ends keyed spans: spans that their caller names, and that may end on any thread, in any order. Any thread
// may call these.
#pragma once

#include <string_view>
#include <utility>

#include "hooks/limit_hits.hpp"
#include "hooks/operators/filter.hpp"
#include "hooks/operators/scope_watcher.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks {

// Returns the span's key, or 0 if the filter leaves the span out.
inline recording::Key begin_keyed(recording::SpanWriter& writer, uint32_t epoch, recording::Category category,
                                  std::string_view name, uint32_t task) noexcept {
  if (!passes_filter(writer, category, recording::kInlineName, name)) return 0;
  if (name.size() > recording::kMaxNameSize) [[unlikely]] {
    count_hit(Limit::kLongText);
  }
  const recording::Key key = writer.begin_keyed(category, name, task, epoch);
  ScopeWatcher* watcher = scope_watcher.load(std::memory_order_relaxed);
  if (watcher != nullptr && key != 0 && category == recording::Category::kScope) watcher->begin(key, name);
  return key;
}

// The same, for a caller that has no writer. Also returns 0 while recording is disabled.
inline recording::Key begin_keyed(recording::Category category, std::string_view name, uint32_t task = 0) noexcept {
  recording::Key key = 0;
  recording::gate::with_writer(
      [&](recording::SpanWriter& writer, uint32_t epoch) { key = begin_keyed(writer, epoch, category, name, task); });
  return key;
}

// A call that this thread has postponed until the scope with this key ends.
struct Deferred {
  recording::Key key;
  void (*call)() noexcept;
};
inline thread_local Deferred deferred{};

inline void end_keyed(recording::Key key) noexcept {
  if (!recording::is_keyed(key)) return;
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t epoch) {
    writer.end_keyed(key, epoch);
    if (ScopeWatcher* watcher = scope_watcher.load(std::memory_order_relaxed)) watcher->end(key);
  });
  if (key == deferred.key) [[unlikely]] {
    std::exchange(deferred, {}).call();
  }
}

// Runs `call` when this thread's innermost span ends, if that span is a scope that is being recorded. Otherwise runs it
// at once.
inline void after_innermost_scope(void (*call)() noexcept) noexcept {
  recording::Key key = 0;
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t /*epoch*/) { key = writer.innermost(); });
  if (recording::is_keyed(key) && key != deferred.key) {
    deferred = {key, call};
  } else {
    call();
  }
}

}  // namespace opscope::hooks
