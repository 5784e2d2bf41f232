// Moves what a dead writer left in its side file into the recording, which then stands alone.
// Any number of threads and processes may call these.
#pragma once

#include <cstdint>
#include <string>

#include "recording/file.hpp"

namespace opscope::recording {

// The caller holds the writer's lock on `file`, which is at `path`. Returns false, having lost nothing, if there is no
// side file or its records cannot be appended.
bool absorb_side_file(const File& file, const std::string& path) noexcept;
// Does nothing if the recording is still being written.
bool absorb_side_file(const std::string& path) noexcept;

// For every recording of this family in the folder. Worker processes are often killed, and each side file is large.
void absorb_family(const std::string& folder, uint64_t family) noexcept;

}  // namespace opscope::recording
