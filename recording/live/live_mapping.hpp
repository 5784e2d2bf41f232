// The memory mapping behind the live file. It chooses the folder for the file, reserves its disk space, detects that
// someone has truncated it, and replaces it then.
//
// The memory stays at one address for the object's life. Any thread may use the memory and call is_intact(). Other
// calls must not overlap.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "base/file.hpp"
#include "recording/store/disk_budget.hpp"

namespace opscope::recording {

class LiveMapping {
 public:
  struct Layout {
    size_t size;
    // This range gets disk space only when reserve_sparse() reserves it.
    size_t sparse_from;
    size_t sparse_size;
  };

  // Creates the file at `path` if `beside` is set and that disk has room. Otherwise the file goes on a local disk, and
  // `path` becomes a symbolic link to it. If no file can be created, this warns and uses anonymous memory, so the job
  // is still profiled.
  LiveMapping(std::string path, uint64_t id, Layout layout, bool beside, const DiskBudget& budget);
  LiveMapping(const LiveMapping&) = delete;
  LiveMapping& operator=(const LiveMapping&) = delete;
  ~LiveMapping() { remove(); }

  char* data() const { return memory_.data(); }
  const std::string& path() const { return path_; }
  // How many bytes the file takes on the recording's disk.
  uint64_t bytes_beside() const { return bytes_beside_.load(std::memory_order_relaxed); }
  // Reserves disk space for the first `size` bytes of the sparse range. Returns false if the disk is full.
  bool reserve_sparse(size_t size) noexcept;

  // False once the file has been truncated, even if it has been filled again since.
  bool is_intact() const noexcept;
  // Replaces the mapping with zeroed memory. With `with_file`, a new file replaces the old one. Without it, the memory
  // is anonymous and the old file is left alone.
  void renew(bool with_file);

  // Makes remove() leave the file on disk. Returns false if there is no file to keep.
  bool keep() noexcept { return kept_ = file_.is_at(path_); }
  // Unmaps and deletes the file. With `space_is_needed` it truncates the file first, so that the space is freed even
  // while a child process has the file open.
  void remove(bool space_is_needed = false) noexcept;
  void close_in_child() noexcept { file_.close(); }

 private:
  uint64_t& canary() const;
  void map_plain_memory();
  int map_somewhere();
  int map_file(const std::string& path, bool is_beside);
  int reserve(size_t offset, size_t size) const noexcept;
  void map_or_warn();
  void delete_file() noexcept;

  const std::string path_;
  const uint64_t id_;
  const Layout layout_;
  const bool beside_;
  const DiskBudget& budget_;
  std::span<char> memory_;  // Includes one extra page, for the canary.
  File file_;
  std::string file_path_;
  size_t backed_ = 0;
  std::atomic<uint64_t> bytes_beside_{0};  // Publishes nothing, so relaxed order is enough.
  bool kept_ = false;
};

// Deletes the live file at `path`. If that is a link to a file that opscope created, deletes the target too.
void remove_live_file(const std::string& path) noexcept;

}  // namespace opscope::recording
