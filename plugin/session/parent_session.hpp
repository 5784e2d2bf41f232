// What a child process needs in order to record beside its parent. A forked child inherits it in memory, and a spawned
// child reads it from an environment variable.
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
  std::string rank_variables{};  // The value of rank_variables() in the parent.
  recording::Allowance allowance{};

  // The value for kParentVariable.
  std::string encode() const;
  static std::optional<ParentSession> from_environment();

  // Whether the parent stopped its profiler. False if the parent is still recording, or if it exited or died.
  bool has_parent_stopped() const;
  // Opens the parent's live file. The File converts to false unless the parent is still recording.
  File open_live_file() const;

  // Reads the parent's StateFlags. Returns nullopt if `live_file` is no longer the parent's live file.
  std::optional<uint64_t> parent_state(const File& live_file) const;
};

}  // namespace opscope::plugin
