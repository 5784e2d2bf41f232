// The background thread that feeds the store and takes clock snapshots. Any thread may call it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "recording/store/store.hpp"

namespace opscope::recording {

class Drain {
 public:
  Drain(Mode mode, LiveFile& live, ChunkPool& pool, FileWriter& writer);
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  ~Drain() { finish({}, {}); }

  // Writes the journal entries to the live file at once, and passes them to the store at the drain's next turn.
  void post(std::string_view entries);
  // Returns when every sealed chunk is stored and the recording is closed.
  void finish(const StopEntry& stop, Ending ending) noexcept;

 private:
  void run() noexcept;
  std::optional<StopEntry> take_turn(bool periodic);

  LiveFile& live_;
  ChunkPool& pool_;
  FileWriter& writer_;
  std::unique_ptr<Store> store_;

  std::mutex mutex_;
  std::string posted_;
  uint64_t steps_not_posted_ = 0;
  std::optional<StopEntry> stop_;
  Ending ending_{};  // Set with stop_.
  std::thread thread_;
};

}  // namespace opscope::recording
