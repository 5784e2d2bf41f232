// Decides how much of the disk a recording may take. Three limits apply:
//
// 1. Its own cap: max_size, or else its rank's part of the job's allowance.
// 2. Without max_size, the allowance itself, which all that is recorded into the folder meanwhile shares.
// 3. min_free, which is left to the job whatever else holds.
//
// Processes do not talk to each other about the allowance. Each adds up the recordings in the folder, and does so again
// only when the disk's free space has fallen by half of what was left, so on a large disk it hardly ever does.
//
// The drain thread uses it, and any thread may call the const functions.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "base/file.hpp"

namespace opscope::recording {

inline constexpr uint64_t kNoLimit = std::numeric_limits<uint64_t>::max();

// What all the recordings of a job may take together.
struct Allowance {
  uint64_t bytes = kNoLimit;
  int64_t since_ns = 0;  // Files that were last written before this are not the job's. On the file system's clock.
};

struct DiskLimits {
  uint64_t max_size = 0;  // 0 for a share of the allowance.
  std::optional<uint64_t> min_free{};
  uint32_t ranks = 1;
  uint32_t ranks_on_host = 1;
  std::optional<Allowance> inherited{};  // A child process shares its parent's.
};

class DiskBudget {
 public:
  enum class Verdict { kFits, kOverCap, kOverAllowance, kUnderMinFree };

  // `file` is the new recording at `path`. Unless it `shares` the allowance, only the other limits hold.
  DiskBudget(const File& file, const std::string& path, const DiskLimits& limits, bool shares, bool counts_live_files);

  const Allowance& allowance() const { return allowance_; }
  uint64_t cap() const { return cap_; }
  uint64_t min_free() const { return min_free_; }
  // This process's part of the allowance, or what was left of that at the start if it is less.
  uint64_t first_room() const { return first_room_; }
  // The free space beyond min_free, now.
  uint64_t spare() const;
  // Whether a live file of this size may go into another folder than the recording's.
  bool may_borrow(const std::string& folder, uint64_t bytes) const;

  struct Write {
    uint64_t file_size;  // Before it.
    uint64_t bytes;
    uint64_t reserve;    // To be left for the end of the run.
    uint64_t live_file;  // What that takes of this disk.
    bool is_closing;     // So the live file's space is about to be free.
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
  uint64_t shared_room_ = kNoLimit;  // At the latest count of the folder.
  uint64_t spent_since_count_ = 0;   // By anyone, on anything.
};

}  // namespace opscope::recording
