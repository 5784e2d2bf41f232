// Decodes the sampler's chunks of a recording.
#pragma once

#include "recording/read/reader.hpp"
#include "trace/clocks/timebase.hpp"
#include "trace/model/samples.hpp"

namespace opscope::trace {

// The window and the result are in the recording's own time. `end_ns` is its last moment, up to which the last samples
// hold unless the sampler was stopped. Of more than about an hour, only every n-th sample is kept, which bounds memory.
Samples replay_samples(recording::Reader& reader, Timebase& timebase, const Window& window, int64_t end_ns);

// Returns one sample for each thread that was alive when the samples end: its last, reaching back to when the thread
// was first seen in that place. After an uncaught exception, the main thread's stack is that of the exception.
Samples replay_last_samples(recording::Reader& reader, Timebase& timebase, int64_t end_ns);

}  // namespace opscope::trace
