// Decides how much disk space a recording may take. Three limits apply:
//
// 1. The recording's cap. This is max_size if that is set, and otherwise this rank's share of the allowance.
// 2. The allowance, if max_size is not set: just under a tenth of the space that was free at the start. All the
//    recordings that are written to the folder from then on share it.
// 3. min_free, the free space that is always left to the job.
//
// Processes do not coordinate their use of the allowance. Each adds up the recordings in the folder, and repeats that
// only when the disk's free space has fallen by half of the remaining allowance. On a large disk that hardly ever
// happens.
//
// The drain uses a DiskBudget, and any thread may call its const functions.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "base/file.hpp"

namespace opscope::recording {

inline constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();

// The space that all the recordings of a job may take together.
struct Allowance {
  uint64_t bytes = kNoLimit;
  int64_t since_ns = 0;  // Files last written before this time do not count. It is on the file system's clock.
};

struct DiskLimits {
  uint64_t max_size = 0;  // 0 for a share of the allowance.
  std::optional<uint64_t> min_free{};
  uint32_t ranks = 1;
  uint32_t ranks_on_host = 1;
  std::optional<Allowance> inherited{};  // A child process shares its parent's allowance.
};

class DiskBudget {
 public:
  enum class Verdict { kFits, kOverCap, kOverAllowance, kUnderMinFree };

  // `file` is the new recording, open at `path`. If `shares` is false, the allowance does not apply, and only max_size
  // and min_free do.
  DiskBudget(const File& file, const std::string& path, const DiskLimits& limits, bool shares, bool counts_live_files);

  const Allowance& allowance() const { return allowance_; }
  uint64_t cap() const { return cap_; }
  uint64_t min_free() const { return min_free_; }
  // The room that this process had at the start: its share of the allowance, or the unused allowance if that was less.
  uint64_t first_room() const { return first_room_; }
  // Measures the free space, and returns how much of it is beyond min_free.
  uint64_t spare() const;
  // Whether a live file of this size may be put in `folder`, instead of beside the recording.
  bool may_borrow(const std::string& folder, uint64_t bytes) const;

  struct Write {
    uint64_t file_size;  // The recording's size before the write.
    uint64_t bytes;
    uint64_t reserve;    // Bytes to keep back for the end of the run.
    uint64_t live_file;  // Bytes that the live file takes on this disk.
    bool is_closing;     // If so, the live file's space is about to be freed.
  };
  Verdict admit(const Write& write);

 private:
  uint64_t room_in_folder() const;
  uint64_t measure_free(uint64_t bytes, bool afresh);

  const std::string folder_;
  const std::string extension_;
  const bool on_network_;
  const bool is_shared_;
  const bool counts_live_files_;
  Allowance allowance_;
  uint64_t min_free_ = 0;
  uint64_t cap_ = kNoLimit;
  uint64_t first_room_ = kNoLimit;

  uint64_t free_ = kNoLimit;  // At the latest measurement, less what was admitted since.
  int64_t measured_at_ns_ = 0;
  uint64_t shared_room_ = kNoLimit;  // The unused allowance, when the folder was last added up.
  uint64_t spent_since_count_ = 0;   // Disk space used since then, by any process for any file.
};

}  // namespace opscope::recording
