#include "recording/store/disk.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

namespace opscope::recording {

std::optional<DiskSpace> disk_space(const std::string& folder) {
  struct statvfs status {};
  if (statvfs(folder.c_str(), &status) != 0 || status.f_blocks == 0) return std::nullopt;
  return DiskSpace{uint64_t{status.f_blocks} * status.f_frsize, uint64_t{status.f_bavail} * status.f_frsize};
}

uint64_t default_min_free(const DiskSpace& space) {
  return std::min(space.size / 10, std::max(uint64_t{1} << 30, space.size / 1000));
}

bool is_on_network(const std::string& folder) {
  constexpr std::array<uint32_t, 14> kTypes{0x6969 /* NFS */,        0x517b /* SMB */,
                                            0xff534d42 /* CIFS */,   0xfe534d42 /* SMB2 */,
                                            0x0bd00bd0 /* Lustre */, 0x47504653 /* GPFS */,
                                            0x00c36400 /* Ceph */,   0x65735546 /* FUSE */,
                                            0x01021997 /* 9P */,     0x19830326 /* BeeGFS */,
                                            0x5346414f /* AFS */,    0x6b414653 /* kAFS */,
                                            0xaad7aaea /* PanFS */,  0x18031977 /* Weka */};
  struct statfs status {};
  return statfs(folder.c_str(), &status) == 0 &&
         std::find(kTypes.begin(), kTypes.end(), static_cast<uint32_t>(status.f_type)) != kTypes.end();
}

bool are_on_one_disk(const std::string& first, const std::string& second) {
  struct stat one {};
  struct stat other {};
  return stat(first.c_str(), &one) == 0 && stat(second.c_str(), &other) == 0 && one.st_dev == other.st_dev;
}

}  // namespace opscope::recording
