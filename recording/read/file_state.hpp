// What can be told of a recording without reading it all, and its writer's lock. Any thread may call these.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

// Whether the file starts as a recording does, whatever its version.
bool is_recording(const File& file);
// 0 for a file that is no recording.
uint64_t id_of(const File& file);
// The pid of the process that wrote it, or 0.
int writer_of(const File& file);
// A value from the metadata that it began with, or "".
std::string opening_metadata(const File& file, std::string_view key);
// The entry that closes the recording, if it was stopped.
std::optional<StopEntry> read_stop(const File& file);
// How its process ended, if that is known, and is not still in a live file.
Ending read_ending(const File& file);

// Whether a process holds the writer's lock on the file.
bool is_being_written(const File& file);
// Takes the writer's lock, which lasts until the file is closed. False if another open file has it.
bool lock_for_writing(const File& file);
// For a file that forked children may still share, and so keep locked.
void unlock(const File& file);

}  // namespace opscope::recording
