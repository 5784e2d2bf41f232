// The one table of options. It drives the Python keywords, the C strings, the flags of `opscope run`, the OPSCOPE_*
// variables and the reference in docs/. Plain functions: any thread may call them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hooks/tracer.hpp"
#include "recording/store/recorder.hpp"

namespace opscope::plugin {

struct StepWindow {
  uint64_t first;
  uint64_t last;
  uint64_t period;  // 0 for once.
};

// At most one is set.
struct SlowStep {
  int64_t ns = 0;
  double times_median = 0;

  bool is_set() const { return ns != 0 || times_median != 0; }
};

struct Options {
  std::string output;
  recording::Mode mode = recording::Mode::kTrace;
  std::optional<uint64_t> buffer;
  uint64_t max_size = 0;
  std::optional<uint64_t> min_free;
  bool paused = false;
  std::optional<StepWindow> steps;
  SlowStep slow_step;
  int64_t hang_ns = 0;
  uint64_t max_snapshots = 10;
  hooks::TracerSettings tracers;

  std::map<std::string, std::string> given;  // The text that the rest was read from, to pass on to children.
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

// Throws BadUsage, with the valid names or values.
void set_option(Options& options, std::string_view name, std::string_view value);

// Throws BadUsage for options that cannot go together.
void check_options(const Options& options);

// Warns of an OPSCOPE_* variable that means nothing.
Options options_from_environment();

// That of the `output` option, which also asks a process to record.
inline constexpr const char* kOutputVariable = "OPSCOPE_OUTPUT";
// Names the list that run_list.hpp describes.
inline constexpr const char* kRunListVariable = "OPSCOPE_RUN_LIST";
// The pid of the command of `opscope run` and of its process group, for cli/run/preload/kill.c.
inline constexpr const char* kRunGroupVariable = "OPSCOPE_RUN_GROUP";
// Describes the recording of the process that spawned this one.
inline constexpr const char* kParentVariable = "OPSCOPE_PARENT";

}  // namespace opscope::plugin
