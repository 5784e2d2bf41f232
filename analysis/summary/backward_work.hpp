// Gives the device work of the backward pass to the scopes that were open around the call of backward().
//
// For a device, autograd runs the backward pass on a thread of its own, while the job's thread waits. So that work is
// launched inside no scope of the job's, and a scope around backward() would seem to launch nothing.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "trace/model/events.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::analysis {

class BackwardWork {
 public:
  // Takes each of a thread's outermost spans that launched something.
  [[gnu::noinline]] void add_launcher(uint32_t tid, const trace::Span& span, uint64_t device_ns);
  // Takes each scope that lies in no other of its row.
  [[gnu::noinline]] void add_scope(uint32_t tid, const trace::Span& span, size_t row);
  // Gives out the work, and forgets the process.
  void finish(const std::function<void(size_t row, uint64_t device_ns)>& give);

 private:
  struct Piece {
    trace::Window time;
    uint32_t tid;
    uint64_t value;  // A run's device time, or a scope's row.
  };

  trace::NameCache<bool> is_node_;
  std::vector<Piece> runs_;  // Of autograd's nodes, with only short pauses between them.
  std::vector<Piece> scopes_;
  std::map<uint32_t, uint64_t> other_work_ns_;  // By thread.
};

}  // namespace opscope::analysis
