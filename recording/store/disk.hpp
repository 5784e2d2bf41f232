// What the kernel says of the file system under a path. Any thread may call these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opscope::recording {

// The metadata that holds a recording's min_free, for whoever writes to it after its process is gone.
inline constexpr const char* kMinFreeKey = "min_free_bytes";

struct DiskSpace {
  uint64_t size;
  uint64_t free;  // For a user who is not root.
};

// Nothing if the file system does not tell, as some FUSE ones do not.
std::optional<DiskSpace> disk_space(const std::string& folder);

// A tenth of a small disk, 1 GiB of an ordinary one, and a thousandth of one over a terabyte.
uint64_t default_min_free(const DiskSpace& space);

// A store to a page that is mapped from such a file system can wait for a server.
bool is_on_network(const std::string& folder);

bool are_on_one_disk(const std::string& first, const std::string& second);

}  // namespace opscope::recording
