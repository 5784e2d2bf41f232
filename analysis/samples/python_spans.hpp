// Draws sampled stacks as spans, for timelines and flame graphs. A function's span lasts while consecutive samples have
// it at the same depth, so its edges are only as exact as the time between samples, and many short calls merge.
#pragma once

#include "trace/trace.hpp"

namespace opscope::analysis {

// Sends one track for each Python thread, with indices from `first_track`. A thread that was never seen running is left
// out, unless it is the main thread. Sends nothing for an imported trace, which has exact spans of its own.
void send_python_spans(const trace::Samples& samples, uint32_t first_track, trace::Sink& sink);

// Like Trace::read(), but each process's events are followed by the spans of its samples, which go to `samples_sink`.
std::vector<trace::FileInfo> read_with_python_spans(trace::Trace& trace, trace::Sink& sink, trace::Sink& samples_sink,
                                                    const trace::Progress& progress);

// Returns each stack's time in the threads that send_python_spans() shows, without their waits for more work.
std::vector<uint64_t> busy_times_by_stack(const trace::Samples& samples);

}  // namespace opscope::analysis
