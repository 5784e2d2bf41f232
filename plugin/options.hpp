// The one table of options. It drives the Python keywords, the C strings, the flags of `opscope run`, the OPSCOPE_*
// variables and the reference in docs/. Plain functions: any thread may call them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "recording/recorder.hpp"

namespace opscope::plugin {

struct Options {
  std::string output;
  uint64_t buffer = recording::kDefaultBufferSize;
  uint64_t max_size = 0;
  bool paused = false;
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

// Warns of an OPSCOPE_* variable that means nothing.
Options options_from_environment();

// Names a file to which each process under `opscope run` adds the path of its recording, ended by a zero byte.
inline constexpr const char* kRunListVariable = "OPSCOPE_RUN_LIST";

}  // namespace opscope::plugin
