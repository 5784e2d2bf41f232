// What a child process needs to record beside its parent: by memory after a fork, and by a variable after a spawn.
// Plain data and functions: any thread may use them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/file.hpp"
#include "plugin/options/options.hpp"

namespace opscope::plugin {

struct ParentSession {
  uint64_t family = 0;
  uint64_t parent_id = 0;
  std::string parent_path;
  Options options;
  pid_t parent_pid = 0;
  std::string rank_variables{};  // The parent's.
  recording::Allowance allowance{};

  // The value for kParentVariable.
  std::string encode() const;
  static std::optional<ParentSession> from_environment();

  // Whether the parent stopped its profiler, as opposed to still recording, exiting or dying.
  bool has_parent_stopped() const;
  // Its live file. False unless it is still recording.
  File open_live_file() const;

  // Its StateFlags, while that is still its live file.
  std::optional<uint64_t> parent_state(const File& live_file) const;
};

}  // namespace opscope::plugin
