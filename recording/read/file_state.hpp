// Quick facts about a recording that need only its start or its end, and the lock that its writer holds.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

// Whether the file has a recording's header, of any version.
bool is_recording(const File& file);
// Returns the recording's id, or 0 if the file is not a recording.
uint64_t id_of(const File& file);
// Returns the pid of the process that wrote the recording, or 0.
int writer_of(const File& file);
// Returns a value from the metadata that was written at the start of the recording, or "".
std::string opening_metadata(const File& file, std::string_view key);
// The entry that closes the recording, if it was stopped.
std::optional<StopEntry> read_stop(const File& file);
// Returns how the process ended, if the recording says so. It does not look in the live file.
Ending read_ending(const File& file);

// Whether a process holds the writer's lock on the file.
bool is_being_written(const File& file);
// Takes the writer's lock, which lasts until the file is closed. False if another open file has it.
bool lock_for_writing(const File& file);
// Releases the lock. Closing the file is not enough, because forked children may still have it open.
void unlock(const File& file);

}  // namespace opscope::recording
