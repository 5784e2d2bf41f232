// Says what the critical path of a job's steps consists of, and what the replay had to assume to find it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/graph/replay.hpp"

namespace opscope::analysis {

// Indexed by PathPart: the keys in JSON, and the words in text.
inline constexpr std::array<std::pair<std::string_view, std::string_view>, kPathParts> kPathPartNames{
    {{"operators", "operators on the host"},
     {"outside_operators", "outside operators"},
     {"data_loading", "data loading"},
     {"workers", "the DataLoader's workers"},
     {"garbage_collection", "garbage collection"},
     {"compilation", "compilation"},
     {"device_allocation", "device allocation"},
     {"launch_latency", "launch latency"},
     {"queued", "queued on the device"},
     {"kernels", "kernels"},
     {"copies", "copies"},
     {"communication", "communication"},
     {"awaiting", "awaiting, or waiting for its turn"},
     {"unknown", "not followed"}}};

struct PathRow {
  std::string name;
  uint64_t ns = 0;
  CodeLocation code{};  // For a function.
};

// Every time is a mean over the steps. Each list has the largest first.
struct CriticalPath {
  uint64_t length_ns = 0;
  uint64_t steps = 0;  // 0 if the whole trace was taken as one step.
  std::array<uint64_t, kPathParts> parts_ns{};
  std::vector<PathRow> operators;  // With the device work that they launched.
  std::vector<PathRow> kernels;
  std::vector<PathRow> modules;
  std::vector<PathRow> functions;  // Only the host's time.
  std::vector<PathRow> processes;  // Empty if only one was replayed.
  uint64_t inferred_stream_waits = 0;
  std::vector<std::string> assumptions;
};

inline constexpr std::array<std::pair<std::string_view, std::vector<PathRow> CriticalPath::*>, 5> kPathLists{
    {{"operator", &CriticalPath::operators},
     {"kernel", &CriticalPath::kernels},
     {"module", &CriticalPath::modules},
     {"function", &CriticalPath::functions},
     {"process", &CriticalPath::processes}}};

CriticalPath describe_path(const trace::Trace& trace, const JobReplay& job, const PathTotals& totals);

inline constexpr const char* kNoStepsToReplay =
    "it has no whole step, and nothing in it repeats like one; call opscope.step() in the job, or pass --unit SCOPE";
// Returns why the trace cannot support a prediction, or nothing if it can.
std::string obstacle_to_prediction(const JobReplay& job);

struct PathRuns {
  std::vector<PathRun> runs;  // Sorted by process, track and time.
  bool are_complete = true;

  std::span<const PathRun> on(size_t process, uint32_t track) const;
};
// Returns where the critical path of the trace's steps ran. There is none in a trace without steps.
PathRuns find_path_runs(trace::Trace& trace, const trace::Progress& progress);
PathRuns runs_of(const PathTotals& totals);

}  // namespace opscope::analysis
