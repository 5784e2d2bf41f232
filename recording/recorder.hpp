// A recording that is being written: its files, its pool and its drain. A process has at most one at a time.
// Any thread may call it, one call at a time.
#pragma once

#include <map>
#include <string>

#include "recording/chunk_pool.hpp"
#include "recording/chunk_writer.hpp"
#include "recording/drain.hpp"
#include "recording/file.hpp"
#include "recording/file_writer.hpp"
#include "recording/live_file.hpp"

namespace opscope::recording {

inline constexpr uint64_t kDefaultBufferSize = 32 << 20;
inline constexpr uint64_t kMinBufferSize = 2 * kChunkSize;

struct RecorderSettings {
  uint64_t buffer_size = kDefaultBufferSize;
  uint64_t max_size = 0;  // No cap.
  std::map<std::string, std::string> metadata;
};

class Recorder {
 public:
  // Starts disabled. `file` is empty and open for writing at `path`.
  Recorder(File file, std::string path, const RecorderSettings& settings);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  // Cuts the open spans, writes what is left, and removes the side file.
  ~Recorder();

  void enable();
  void disable();
  const std::string& path() const { return path_; }

  // In a forked child: lets go of the parent's files. The object must then be leaked, because its thread is gone.
  void close_in_child() noexcept;

 private:
  void post_switch(EntryKind kind, Ticks ticks);

  File file_;
  std::string path_;
  FileHeader header_;
  LiveFile live_;
  ChunkPool pool_;
  Destination destination_;
  FileWriter writer_;
  Drain drain_;
};

}  // namespace opscope::recording
