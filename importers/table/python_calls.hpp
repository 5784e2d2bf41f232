// Turns the python_function spans of another profiler's trace into samples, so that they feed the same answers as
// opscope's sampler. Each stretch between two events becomes one sample, so the times are exact.
#pragma once

#include "importers/table/event_table.hpp"
#include "trace/model/samples.hpp"

namespace opscope::importers {

// The window and the result are in the file's own time.
trace::Samples samples_of_python_calls(const EventTable& table, const trace::Window& window);

}  // namespace opscope::importers
