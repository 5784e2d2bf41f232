// A recording that is being written: its files, its pool and its drain. A process has at most one at a time.
// Any thread may call it. The calls that change it come one at a time, and the const ones may run beside them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/file.hpp"
#include "recording/live/live_file.hpp"
#include "recording/store/disk_budget.hpp"
#include "recording/store/drain.hpp"
#include "recording/store/file_writer.hpp"
#include "recording/write/chunk_pool.hpp"
#include "recording/write/chunk_writer.hpp"

namespace opscope::recording {

inline constexpr uint64_t kDefaultBufferSize = 32 << 20;
inline constexpr uint64_t kMinBufferSize = 2 * kChunkSize;

struct RecorderSettings {
  Mode mode = Mode::kTrace;
  std::optional<uint64_t> buffer_size;  // Otherwise the default, or less on a small disk.
  DiskLimits disk;
  uint64_t family = 0;       // Its own.
  bool has_channel = false;  // It holds a chunk, so the pool gets one more.
  std::map<std::string, std::string> metadata;
  FileWriter::OnLost on_lost{};
};

class Recorder {
 public:
  // Starts disabled. `file` is empty and open for reading and writing at `path`.
  Recorder(File file, std::string path, const RecorderSettings& settings);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  // Cuts the open spans, writes what is left, and removes the live file.
  ~Recorder();

  void enable();
  void disable();
  void mark_step(uint64_t number);
  void add_stop_flag(StopFlag flag) { stop_flags_ |= flag; }
  // It is in the live file at once, so the process may end without a stop.
  void set_ending(Ending ending) { live_.set_ending(ending_ = ending); }
  void set_state(StateFlag flag, bool set) const { live_.set_state(flag, set); }

  // Calls write(bytes) with a recording of this moment, while the threads run on. In trace mode it holds all of the
  // file so far, or without `whole`, as much as the buffer would.
  void snapshot(std::string_view reason, bool whole, const std::function<void(std::string_view)>& write) const;

  const std::string& path() const { return path_; }
  bool is_at_its_path() const { return file_.is_at(path_); }
  uint64_t id() const { return header_.id; }
  uint64_t family() const { return live_.family(); }
  const DiskBudget& budget() const { return budget_; }
  bool is_empty() const { return destination_.writers.load(std::memory_order_relaxed) == 0; }
  uint64_t stored_size() const { return writer_.size(); }
  Losses losses() const { return live_.losses(); }
  uint64_t activity() const { return pool_.activity(); }

  // In a forked child: lets go of the parent's files. The object must then be leaked, because its thread is gone.
  void close_in_child() noexcept;

 private:
  void post_switch(EntryKind kind, Ticks ticks);

  const Mode mode_;
  File file_;
  std::string path_;
  DiskBudget budget_;
  LivePlan plan_;
  std::string opening_;
  FileHeader header_;
  LiveFile live_;
  mutable ChunkPool pool_;
  Destination destination_;
  FileWriter writer_;
  Drain drain_;
  uint64_t stop_flags_ = 0;
  Ending ending_{};
};

}  // namespace opscope::recording
