// A recording that is being written. A Recorder owns the recording's file, the live file, the pool of chunks and the
// drain. A process has at most one at a time.
//
// Any thread may call it. Calls of non-const functions must not overlap each other; const functions may run at any
// time.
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
  std::optional<uint64_t> buffer_size;  // If unset, the default applies, or less on a small disk.
  DiskLimits disk;
  uint64_t family = 0;       // The family id from the parent process. 0 starts a new family.
  bool has_channel = false;  // The channel holds a chunk, so the pool gets one more.
  bool has_samples = false;  // So do the samples.
  std::map<std::string, std::string> metadata;
  FileWriter::OnLost on_lost{};
};

class Recorder {
 public:
  // Starts disabled. `file` is empty and open for reading and writing at `path`.
  Recorder(File file, std::string path, const RecorderSettings& settings);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  // Cuts the open spans, writes the remaining chunks, and removes the live file.
  ~Recorder();

  void enable();
  void disable();
  void mark_step(uint64_t number);
  void add_stop_flag(StopFlag flag) { stop_flags_ |= flag; }
  // Stores the ending in the live file at once, so the process may then end without stopping the recording.
  void set_ending(Ending ending) { live_.set_ending(ending_ = ending); }
  void set_state(StateFlag flag, bool set) const { live_.set_state(flag, set); }

  // Calls write(bytes) with the successive pieces of a snapshot: a complete recording up to this moment. The job's
  // threads keep running. In trace mode the snapshot has the whole file so far if `whole` is set, and otherwise only
  // its end, up to the size of the buffer. It leaves out what was stored when stored_size() returned `since`.
  void snapshot(std::string_view reason, bool whole, const std::function<void(std::string_view)>& write,
                uint64_t since = 0) const;

  const std::string& path() const { return path_; }
  bool is_at_its_path() const { return file_.is_at(path_); }
  uint64_t id() const { return header_.id; }
  uint64_t family() const { return live_.family(); }
  const DiskBudget& budget() const { return budget_; }
  bool is_empty() const { return destination_.writers.load(std::memory_order_relaxed) == 0; }
  uint64_t stored_size() const { return writer_.size(); }
  Losses losses() const { return live_.losses(); }
  uint64_t activity() const { return pool_.activity(); }

  // Closes the parent's files in a forked child. The object must then be leaked, because the drain does not exist in
  // the child.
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
