// Finishes the recording of a process that is gone: moves in what it left in its live file, and notes how it ended.
// Any number of threads and processes may call these.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/file.hpp"

namespace opscope::recording {

// The caller holds the writer's lock on `file`, which is at `path`. Returns false, having lost nothing, if there is no
// live file or its records cannot be appended.
bool recover_live_file(const File& file, const std::string& path) noexcept;
// Does nothing if the recording is still being written.
bool recover_live_file(const std::string& path) noexcept;

// For every recording in the folder, or for those of one family. Workers are often killed, and each live file is large.
void recover_live_files(const std::string& folder, std::optional<uint64_t> family) noexcept;

// Notes how the process ended that wrote this recording, and recovers its live file. Does nothing if the recording is
// another process's, or was stopped before the process ended.
void record_ending(const std::string& path, pid_t pid, int wait_status) noexcept;

}  // namespace opscope::recording
