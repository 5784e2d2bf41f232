// Reduces a process's samples to one timeline: what the job was doing at each moment.
//
// The *job's threads* are those that run a fair share of its operators. At each moment one of them stands for the job:
// the busiest among those that are not blocked, or else the busiest that waits for something other than more work. So a
// logging thread's sleep is never the job's, and no moment counts twice.
#pragma once

#include <optional>
#include <vector>

#include "analysis/explain/time_use.hpp"
#include "analysis/samples/hotspots.hpp"

namespace opscope::analysis {

struct JobMoment {
  static constexpr size_t kNoStep = trace::Steps::kNone;

  int64_t begin_ns;
  int64_t end_ns;
  const trace::Sample* sample;
  SampleMark mark;
  uint32_t tid = 0;
  Probe probe{};
  size_t step = kNoStep;  // An index into TimeUse::steps.

  StackId stack() const { return sample->stack; }
  uint64_t length_ns() const { return static_cast<uint64_t>(end_ns - begin_ns); }
  uint64_t core_wait_ns() const;
  // Leaves out the waits for a core and for the GIL, which have findings of their own.
  SampledTime own_time() const;
};

// Returns the moments of the job's threads in time order, ready for time_use_of() to answer their probes.
std::vector<JobMoment> moments_of(const ProcessStats& stats);
// Returns indices into Samples::threads, the busiest first.
std::vector<size_t> job_threads_of(const ProcessStats& stats);

class Job {
 public:
  Job(const ProcessStats& process_stats, const TimeUse& time_use, std::vector<JobMoment> moments);

  const ProcessStats& stats;
  const TimeUse& use;
  const trace::Samples& samples;
  // The moments of the steady steps or, without steps, of the whole run except its start-up and imports.
  std::vector<JobMoment> steady;
  std::vector<JobMoment> outside_steps;
  std::vector<JobMoment> left_open;  // After the last progress of a job that hung or died.
  uint64_t steady_ns = 0;
  Blamer blamer;

  // "the steps' time" or "the time".
  const char* whole() const { return use.steps.empty() ? "the time" : "the steps' time"; }
  size_t index_of(const TimedStep& step) const { return static_cast<size_t>(&step - use.steps.data()); }
  // Whether each step makes one token of a generated text.
  bool steps_are_tokens() const {
    return stats.steps.basis == trace::Steps::Basis::kModel && !stats.steps.generations.empty();
  }
  // Returns the flags that select this step, as in "--steps 7".
  std::string selection_of(const TimedStep& step) const;
  // "about " if the figures are estimates.
  const char* about() const { return samples.are_estimates ? "about " : ""; }
  // Whether there are enough samples in this much time to speak of it.
  bool is_measurable(uint64_t ns) const;
  // Whether the moment is outside operators, and none of the findings about waits accounts for it.
  bool is_outside_operators(const JobMoment& moment) const;
  // Whether it is also more than the pause between two calls of operators. Copying counts too.
  bool is_other_work(const JobMoment& moment) const;
  // A sentence that says how the figures were estimated, or "".
  std::string basis() const;
  // Returns the hotspots among the steady moments that `wanted` accepts.
  template <typename Wanted>
  HotspotTally tally(Wanted wanted) const {
    HotspotTally result(blamer);
    for (const JobMoment& moment : steady) {
      if (wanted(moment)) result.add(moment.own_time());
    }
    return result;
  }

 private:
  double steady_samples_ = 0;
};

// Whether an option such as `level` left operators out of the recording, whose time then looks like Python's.
bool hides_operators(const trace::FileInfo& file_info);

}  // namespace opscope::analysis
