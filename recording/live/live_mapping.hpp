// The memory of the live file, and the file under it: where that goes, and what happens when somebody damages it.
// The memory stays at one address, and any thread may use it and call is_intact(). Other calls come one at a time.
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
    // This stretch gets its disk space only when back() asks for it.
    size_t sparse_from;
    size_t sparse_size;
  };

  // If the file may not or cannot lie `beside` the recording, `path` becomes a link to one on a local disk. If no file
  // can be had, it warns and uses plain memory: the job is still profiled.
  LiveMapping(std::string path, uint64_t id, Layout layout, bool beside, const DiskBudget& budget);
  LiveMapping(const LiveMapping&) = delete;
  LiveMapping& operator=(const LiveMapping&) = delete;
  ~LiveMapping() { remove(); }

  char* data() const { return memory_.data(); }
  const std::string& path() const { return path_; }
  // What the file takes of the recording's disk.
  uint64_t bytes_beside() const { return bytes_beside_.load(std::memory_order_relaxed); }
  // Gives the first `size` bytes of the sparse stretch their disk space. False if the disk is full.
  bool back(size_t size) noexcept;

  // False once the file has been truncated, even if it has been filled again since.
  bool is_intact() const noexcept;
  // Puts zeroed memory in place of what is there: of a new file, or else plain, and then the old file is left alone.
  void renew(bool with_file);

  // From now on remove() leaves the file. Returns false if there is none.
  bool keep() noexcept { return kept_ = file_.is_at(path_); }
  // Unmaps and deletes the file, which gives its space back: if `space_is_needed`, even while a child has it open.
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
  std::span<char> memory_;  // With one more page, for the canary.
  File file_;
  std::string file_path_;
  size_t backed_ = 0;
  std::atomic<uint64_t> bytes_beside_{0};  // A figure that publishes nothing.
  bool kept_ = false;
};

// Deletes a live file, and if it is a link to one of opscope's, that too.
void remove_live_file(const std::string& path) noexcept;

}  // namespace opscope::recording
