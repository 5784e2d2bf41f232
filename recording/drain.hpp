// The background thread that moves sealed chunks to the file and takes clock snapshots. Any thread may call it.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "recording/chunk_pool.hpp"
#include "recording/file_writer.hpp"

namespace opscope::recording {

class Drain {
 public:
  Drain(ChunkPool& pool, FileWriter& writer);
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  ~Drain() { finish(read_ticks()); }

  void post(std::string_view entries);
  // Returns when every sealed chunk is written and the recording is closed.
  void finish(Ticks stopped) noexcept;

 private:
  void run() noexcept;
  std::optional<Ticks> take_posts();

  ChunkPool& pool_;
  FileWriter& writer_;
  std::mutex mutex_;
  std::string posted_;
  std::optional<Ticks> stopped_;
  std::thread thread_;
};

}  // namespace opscope::recording
