// Appends blocks to a recording, and counts what it cannot append. Use it from one thread at a time.
#pragma once

#include <string>
#include <string_view>

#include "recording/chunk_codec.hpp"
#include "recording/file.hpp"
#include "recording/live_file.hpp"

namespace opscope::recording {

class FileWriter {
 public:
  // The file already holds `size` bytes. A `max_size` of 0 means no cap.
  FileWriter(const File& file, std::string path, uint64_t size, uint64_t max_size, LiveFile& live);

  // Queues journal entries. They go out with the next write that succeeds.
  void add_entries(std::string_view entries);
  void write_journal() noexcept;
  void write_chunk(const Chunk& chunk) noexcept;
  // Writes the closing entries and removes the side file.
  void finish(Ticks stopped) noexcept;

 private:
  // Returns 0, an errno, or kOverMaxSize.
  int append(const Chunk* chunk);
  int write_blocks();
  void warn_of_loss(int error);

  const File& file_;
  std::string path_;
  uint64_t size_;
  uint64_t max_size_;
  LiveFile& live_;

  ChunkEncoder encoder_;
  std::string entries_;
  std::string blocks_;
  uint64_t names_written_ = 0;
  Losses losses_written_{};
  StopEntry totals_{};
  bool reached_max_size_ = false;
  bool warned_ = false;
};

}  // namespace opscope::recording
