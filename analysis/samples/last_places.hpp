// Says where each Python thread was when a job hung or died.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/finding.hpp"
#include "trace/model/samples.hpp"

namespace opscope::analysis {

// The threads that had one stack and one state.
struct LastPlace {
  std::vector<const trace::SampledThread*> threads;
  trace::Sample sample;  // That of the first thread.
  CodeLocation where;    // The frame to blame. Its function is empty if the thread has no Python stack.
  std::string call;      // The library function beneath it. May be empty.
  bool is_idle = false;

  // As in "load (data.py:12), waiting for a lock or another thread in Queue.get (queue.py)".
  std::string text() const;
  // As in "Thread 412 (MainThread)", or "8 threads, such as 415 (pool_0),".
  std::string title() const;
};

// `last` is FileInfo::last_samples. The thread `first_tid` comes first, and idle threads last. Threads without a Python
// stack are left out, unless it is that first thread.
std::vector<LastPlace> last_places_of(const trace::Samples& last, uint32_t first_tid);

}  // namespace opscope::analysis
