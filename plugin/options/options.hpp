// The table of options. It defines the Python keywords, the "name=value" strings of the C interface, the flags of
// `opscope run` and the OPSCOPE_* variables. A test checks docs/reference.md against it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hooks/tracer.hpp"
#include "recording/store/recorder.hpp"

namespace opscope::plugin {

// The steps that the option `steps` selects.
struct StepWindow {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;  // Sorted. Both ends are included.
  uint64_t period = 0;                                // 0 if the ranges do not repeat.
  uint64_t skipped = 0;                               // The ranges count from this step.

  uint64_t first() const { return skipped + ranges.front().first; }
  bool holds(uint64_t step) const;
};

// The limit above which a step or a call is slow. At most one member is set.
struct SlowStep {
  int64_t ns = 0;
  double times_median = 0;

  bool is_set() const { return ns != 0 || times_median != 0; }
};

struct SlowScope {
  std::string name;
  SlowStep limit;
};

struct Options {
  std::string output;
  recording::Mode mode = recording::Mode::kTrace;
  std::optional<uint64_t> buffer;
  uint64_t max_size = 0;
  std::optional<uint64_t> min_free;
  bool paused = false;
  bool replace_torch_profiler = false;
  std::optional<StepWindow> steps;
  SlowStep slow_step;
  std::vector<SlowScope> slow_scopes;
  int64_t hang_ns = 0;
  uint64_t max_snapshots = 10;
  hooks::TracerSettings tracers;

  std::map<std::string, std::string> given;  // Each option as the user wrote it, to pass on to child processes.
};

struct Option {
  std::string_view name;
  std::string_view value_name;  // Empty for a switch.
  std::string_view help;
  void (*set)(Options&, std::string_view value);

  std::string flag() const;
  std::string variable() const;
};

std::span<const Option> option_table();

// Throws BadUsage for an unknown name or a bad value. The message says what is valid.
void set_option(Options& options, std::string_view name, std::string_view value);

// Throws BadUsage for options that cannot go together.
void check_options(const Options& options);

// The options of a start in code, before its own settings. Only OPSCOPE_HOOK applies to it, so that the hook can be
// changed without changing a program.
Options default_options();

// OPSCOPE_REPLACE_TORCH_PROFILER applies even if nothing is being recorded.
bool environment_replaces_torch_profiler();

// Reads the OPSCOPE_* variables, and warns about any that it does not know.
Options options_from_environment();

// The variable for the `output` option. Setting it also makes a process record.
inline constexpr const char* kOutputVariable = "OPSCOPE_OUTPUT";
// Holds the path of the list that plugin/control/run_list.hpp describes.
inline constexpr const char* kRunListVariable = "OPSCOPE_RUN_LIST";
// Holds the pid and the process group of the command under `opscope run`, for cli/run/preload/kill.c.
inline constexpr const char* kRunGroupVariable = "OPSCOPE_RUN_GROUP";
// Describes the recording of the process that spawned this one.
inline constexpr const char* kParentVariable = "OPSCOPE_PARENT";

}  // namespace opscope::plugin
