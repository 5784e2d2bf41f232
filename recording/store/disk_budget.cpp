#include "recording/store/disk_budget.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/excess.hpp"
#include "base/scratch.hpp"
#include "recording/format/clock.hpp"
#include "recording/read/file_state.hpp"
#include "recording/store/disk.hpp"

namespace opscope::recording {
namespace {

namespace fs = std::filesystem;

// A little under a tenth. The margin is for processes that write at the same moment, and for the closing entries.
constexpr uint64_t allowance_of(uint64_t free) { return free / 200 * 19; }

int64_t modified_ns(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

DiskBudget::DiskBudget(const File& file, const std::string& path, const DiskLimits& limits, bool shares,
                       bool counts_live_files)
    : folder_(fs::absolute(path).parent_path()),
      extension_(fs::path(path).extension()),
      on_network_(is_on_network(folder_)),
      is_shared_(shares && limits.max_size == 0),
      counts_live_files_(counts_live_files) {
  if (limits.max_size != 0) cap_ = limits.max_size;
  const auto space = disk_space(folder_);
  if (!space) return;
  struct stat status {};
  fstat(file.descriptor(), &status);
  free_ = space->free;
  min_free_ = limits.min_free.value_or(default_min_free(*space));
  allowance_ = limits.inherited.value_or(Allowance{allowance_of(free_), modified_ns(status)});
  shared_room_ = is_shared_ && (limits.inherited || !on_network_) ? room_in_folder() : allowance_.bytes;
  const uint64_t share = allowance_.bytes / std::max(1U, on_network_ ? limits.ranks : limits.ranks_on_host);
  first_room_ = std::min(share, shared_room_);
  if (is_shared_) cap_ = share;
}

uint64_t DiskBudget::spare() const {
  const auto space = disk_space(folder_);
  return space ? excess(space->free, min_free_) : kNoLimit;
}

bool DiskBudget::may_borrow(const std::string& folder, uint64_t bytes) const {
  const auto space = disk_space(folder);
  if (!space) return true;
  const uint64_t left_to_job = are_on_one_disk(folder, folder_) ? min_free_ : default_min_free(*space);
  return bytes <= std::min(allowance_of(space->free), excess(space->free, left_to_job));
}

uint64_t DiskBudget::room_in_folder() const {
  uint64_t used = 0;
  for (const fs::path& path : paths_in(folder_)) {
    const bool is_live_file = counts_live_files_ && path.extension() == ".live";
    struct stat status {};
    if ((!is_live_file && path.extension() != extension_) || lstat(path.c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode))
      continue;
    if (is_live_file) {
      used += static_cast<uint64_t>(status.st_blocks) * 512;
    } else if (modified_ns(status) >= allowance_.since_ns && is_recording(File(path, O_RDONLY | O_NONBLOCK))) {
      used += static_cast<uint64_t>(std::max(status.st_blocks * 512, status.st_size));
    }
  }
  return excess(allowance_.bytes, used);
}

// Returns the free space. A network file system is asked only once a second, unless `afresh` is set or the disk is
// about to reach min_free.
uint64_t DiskBudget::measure_free(uint64_t bytes, bool afresh) {
  const int64_t now_ns = monotonic_ns();
  if (on_network_ && !afresh && now_ns - measured_at_ns_ < 1'000'000'000 && excess(free_, min_free_) > 2 * bytes)
    return free_;
  measured_at_ns_ = now_ns;
  if (const auto space = free_ != kNoLimit ? disk_space(folder_) : std::nullopt) {
    spent_since_count_ += excess(free_, space->free);
    free_ = space->free;
  }
  return free_;
}

DiskBudget::Verdict DiskBudget::admit(const Write& write) {
  const uint64_t counted = is_shared_ && counts_live_files_ ? write.live_file : 0;
  const uint64_t needed = write.bytes + write.reserve;
  if (write.file_size + needed + (write.is_closing ? 0 : counted) > cap_) return Verdict::kOverCap;
  if (measure_free(write.bytes, write.is_closing) == kNoLimit) return Verdict::kFits;
  if (free_ + (write.is_closing ? write.live_file : 0) < min_free_ + write.bytes) return Verdict::kUnderMinFree;
  if (is_shared_ && spent_since_count_ + needed > shared_room_ / 2) {
    shared_room_ = room_in_folder();
    spent_since_count_ = 0;
    if (needed > shared_room_ + (write.is_closing ? counted : 0)) return Verdict::kOverAllowance;
  }
  spent_since_count_ += write.bytes;
  free_ = excess(free_, write.bytes);
  return Verdict::kFits;
}

}  // namespace opscope::recording
