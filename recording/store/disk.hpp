// Queries about the file system that holds a path: its free space, and whether it is on a network.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opscope::recording {

// The metadata key of a recording's min_free. It is stored so that recovery can respect it after the process has ended.
inline constexpr const char* kMinFreeKey = "min_free_bytes";

struct DiskSpace {
  uint64_t size;
  uint64_t free;  // Available to a user who is not root.
};

// Returns nothing if the file system does not report its size, as with some FUSE ones.
std::optional<DiskSpace> disk_space(const std::string& folder);

// Returns a tenth of a disk under 10 GiB, a thousandth of a disk over 1,000 GiB, and 1 GiB for any other.
uint64_t default_min_free(const DiskSpace& space);

// Whether the folder is on a network or FUSE file system. A store to a page that is mapped from one can block on a
// server.
bool is_on_network(const std::string& folder);

bool are_on_one_disk(const std::string& first, const std::string& second);

}  // namespace opscope::recording
