// Finds the steps in a part of a process, in a read of its own.
#pragma once

#include <functional>

#include "trace/steps/choice.hpp"

namespace opscope::trace {

// Sends the process's events in a window.
using ReadWindow = std::function<void(Sink& sink, const Window& window)>;

// The work that the part launched may run after its end, so the read goes on until it has seen all of that work.
// `end_ns` is the end of the trace.
Steps read_steps(const StepQuery& query, int64_t end_ns, const ReadWindow& read);

}  // namespace opscope::trace
