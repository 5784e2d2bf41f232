// The side file, NAME.live: the memory that threads write to, mapped from disk so that it outlives the process.
// The thread that starts a recording makes it, and the drain thread removes it.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "recording/file.hpp"
#include "recording/format.hpp"

namespace opscope::recording {

// Stores to a field that other threads or processes read. The release puts all that it describes before it.
template <typename T>
void publish(T& field, T value) noexcept {
  std::atomic_ref(field).store(value, std::memory_order_release);
}

template <typename T>
T read_published(T& field) noexcept {
  return std::atomic_ref(field).load(std::memory_order_acquire);
}

class LiveFile {
 public:
  // If the file cannot be had, warns and uses plain memory: the job is still profiled.
  LiveFile(std::string path, const FileHeader& recording, size_t chunk_count);
  LiveFile(const LiveFile&) = delete;
  LiveFile& operator=(const LiveFile&) = delete;
  ~LiveFile();

  LiveHeader& header() const { return *reinterpret_cast<LiveHeader*>(memory_); }
  char* names() const { return memory_ + kLiveHeaderSize; }
  std::span<Chunk> chunks() const { return {reinterpret_cast<Chunk*>(names() + kLiveNamesSize), header().chunk_count}; }

  // Adds to one of header().losses. Nothing depends on the counters, so the order is relaxed.
  void count_loss(uint64_t Losses::*cause, uint64_t spans) const noexcept {
    std::atomic_ref(header().losses.*cause).fetch_add(spans, std::memory_order_relaxed);
  }
  Losses losses() const noexcept;

  // Unmaps and deletes the file, which gives its space back. Nothing above may be used afterwards.
  void remove() noexcept;
  void close_in_child() noexcept { file_.close(); }

 private:
  int map_file();

  std::string path_;
  size_t size_;
  File file_;
  char* memory_ = nullptr;
};

}  // namespace opscope::recording
