// Appends blocks to a recording, within its share of the disk, and counts what it cannot append. The drain thread uses
// it, and any thread may copy from it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "recording/format/chunk_codec.hpp"
#include "recording/live/live_file.hpp"
#include "recording/store/disk_budget.hpp"
#include "recording/write/chunk_pool.hpp"

namespace opscope::recording {

class FileWriter {
 public:
  // Called when the recording at this path turns out to have been deleted or overwritten. It may be empty.
  using OnLost = std::function<void(const std::string& path)>;

  // `opening` is what the file already holds. With `keeps_end`, some of the budget is set aside for write_last().
  FileWriter(const File& file, std::string path, std::string opening, DiskBudget& budget, LiveFile& live,
             ChunkPool& pool, bool keeps_end, OnLost on_lost);

  // Queues journal entries. They go out with the next write that succeeds.
  void add_entries(std::string_view entries);
  void write_journal() noexcept;
  // Counts step marks that never reached the queue.
  void count_lost_steps(uint64_t steps) noexcept;
  // Writes the chunks in order, and returns how many it wrote. After a failure it writes none until the next
  // check_health().
  size_t write_chunks(std::span<Chunk* const> chunks) noexcept;
  // How many chunks that could not be written are worth keeping for write_last().
  size_t chunks_to_keep() const;
  // Counts a chunk that could not be written as lost.
  void drop(const Chunk* chunk) noexcept;
  // Returns a copy of a sealed chunk of the live file, which is valid until the next call. If the chunk is damaged,
  // this counts it as lost and returns null.
  const Chunk* read_chunk(const Chunk* chunk) noexcept;
  // From now on, writes may use what was set aside, and the space that the live file is about to give back.
  void start_closing() { is_closing_ = true; }
  // At the stop: writes as many of the chunks as fit, the newest first. If the disk will not take them and they are
  // `precious`, the live file is kept instead.
  void write_last(std::span<Chunk* const> chunks, bool precious);
  // Stores the table of stats mode in place of the earlier ones, so that the file does not grow.
  // If it cannot, the spans that no stored table includes count as dropped.
  bool write_stats(std::string_view table, uint64_t unstored_spans) noexcept;

  // Gives the threads a new live file if theirs was truncated or overwritten.
  void mend_live_file() noexcept;
  // Warns, once per recording, if spans were dropped or the file was deleted or overwritten.
  void check_health() noexcept;
  // Shrinks the buffers, which a backlog can grow to megabytes.
  void trim_buffers();
  // Writes the closing entries and removes the live file.
  void finish(StopEntry stop, Ending ending) noexcept;

  uint64_t size() const { return size_.load(std::memory_order_acquire); }
  // Calls write(bytes) for the file's header, its opening, and the whole blocks among its last `tail` bytes that do
  // not lie before `since`, which is 0 or an earlier size(). Returns false if that left some out.
  bool copy(uint64_t tail, uint64_t since, const std::function<void(std::string_view)>& write) const;

 private:
  // These return 0, an errno, or one of the negative causes.
  int append(std::span<Chunk* const> chunks) noexcept;
  int replace_stats(std::string_view table) noexcept;
  int check_file();
  int admit(uint64_t offset);
  int write_blocks();

  void keep_latest_entries(size_t limit) noexcept;
  void store_lost_steps() noexcept;
  bool holds_what_was_written() const;
  void keep_live_file(StopEntry stop, Ending ending);
  void write_unwritten_metadata();
  void warn_of_loss(int error) noexcept;

  const File& file_;
  const std::string path_;
  const std::string opening_;
  DiskBudget& budget_;
  LiveFile& live_;
  ChunkPool& pool_;
  const uint64_t reserve_;
  const OnLost on_lost_;

  // Its release store publishes the blocks below it to copy().
  std::atomic<uint64_t> size_;
  // Held while the table is replaced, and by a copy, which must not see that half done.
  mutable std::mutex rewrite_mutex_;

  ChunkEncoder encoder_;
  const std::unique_ptr<Chunk> chunk_ = std::make_unique_for_overwrite<Chunk>();
  std::string entries_;
  std::string blocks_;
  uint64_t names_written_ = 0;
  Losses losses_written_{};
  uint64_t chunks_written_ = 0;
  uint64_t spans_written_ = 0;
  uint64_t spans_damaged_ = 0;
  uint64_t steps_lost_ = 0;
  uint64_t stats_serial_ = 0;
  uint64_t stats_offset_ = 0;
  int failure_ = 0;    // Why the latest write failed. No write is tried while this is set.
  int file_lost_ = 0;  // Set once the file was deleted or overwritten.
  bool is_closing_ = false;
  bool live_file_kept_ = false;
  std::vector<int> causes_told_;
};

}  // namespace opscope::recording
