// Completes the recording of a process that has ended: appends the records that are left in its live file, and notes
// how the process ended. Any number of threads and processes may call these at once.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/file.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

// Appends the live file's contents to the recording, and deletes the live file. The caller holds the writer's lock on
// `file`, which is open at `path`. Returns false, and loses nothing, if there is no live file or its records cannot be
// appended.
bool recover_live_file(const File& file, const std::string& path) noexcept;
// The same, but takes the lock itself. Does nothing if the recording is still being written.
bool recover_live_file(const std::string& path) noexcept;

// Recovers every recording in the folder, or only those of one process family. This matters because worker processes
// are often killed, and each leaves a large live file.
void recover_live_files(const std::string& folder, std::optional<uint64_t> family) noexcept;

// Notes in the recording how its process ended, and recovers its live file. Does nothing if `pid` did not write the
// recording, or stopped it before ending.
void record_ending(const std::string& path, pid_t pid, Ending ending) noexcept;

// Converts a status that wait() returned.
Ending ending_of(int wait_status);

}  // namespace opscope::recording
