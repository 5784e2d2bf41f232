// Names what the other threads and the child processes were doing while the job waited.
#pragma once

#include <string>

#include "analysis/explain/job.hpp"
#include "base/interval_set.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// Returns a sentence that starts with a space, or "" if nothing else filled much of the waits.
std::string describe_meanwhile(trace::Trace& trace, size_t process, const Job& job, const IntervalSet& waits,
                               bool waits_for_lock);

}  // namespace opscope::analysis
