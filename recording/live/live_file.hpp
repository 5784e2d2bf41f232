// The live file, NAME.live: the memory that threads write to, mapped from disk so that it outlives the process.
//
// Anyone can truncate or overwrite a file, so nothing here is trusted once it is in the mapping. The names, marks and
// counts are kept in the process's own memory, and the file gets a copy. Only the chunks' records are read back.
//
// Any thread may use it, until the drain thread removes it.
#pragma once

#include <atomic>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "recording/format/layout.hpp"
#include "recording/live/live_mapping.hpp"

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

struct LivePlan {
  size_t chunk_count;
  bool beside;         // It may lie on the recording's disk.
  bool on_small_disk;  // So the room for names is taken only as they come.
};

class LiveFile {
 public:
  LiveFile(std::string path, const FileHeader& recording, uint64_t family, const LivePlan& plan,
           const DiskBudget& budget);

  uint64_t family() const { return own_.family; }
  bool is_childs() const { return own_.family != own_.file.id; }
  const std::string& path() const { return mapping_.path(); }
  uint64_t bytes_beside() const { return mapping_.bytes_beside(); }
  std::span<Chunk> chunks() const { return {reinterpret_cast<Chunk*>(mapped_marks() + kMarks), own_.chunk_count}; }

  // Appends one entry, which must fit, to those that last as long as the recording.
  void add_name_entry(std::initializer_list<std::string_view> parts) const noexcept;
  std::string_view name_entries() const { return {names_.get(), read_published(own_.names_used)}; }

  // Nothing depends on the counters, so the order is relaxed.
  void count_loss(uint64_t Losses::*cause, uint64_t spans) const noexcept {
    std::atomic_ref(own_.losses.*cause).fetch_add(spans, std::memory_order_relaxed);
    std::atomic_ref(mapped_header().losses.*cause).fetch_add(spans, std::memory_order_relaxed);
  }
  void set_loss(uint64_t Losses::*cause, uint64_t value) const noexcept;
  Losses losses() const noexcept;
  void set_state(StateFlag flag, bool set) const noexcept;
  // For a process that is about to end without stopping the recording.
  void set_ending(Ending ending) const noexcept;

  // Keeps journal entries of up to 24 bytes, until later ones take their place.
  void add_marks(std::string_view entries, bool periodic);
  std::string mark_entries() const;
  // The names, marks and losses, as journal entries.
  std::string journal() const;

  // Whether the chunks that were taken in this generation still hold what was written to them. Ask after reading one.
  bool is_intact(uint32_t generation) const noexcept;
  uint32_t generation() const noexcept { return generation_.load(std::memory_order_acquire); }
  // Starts a new generation, with empty chunks: in a new file, or else in plain memory.
  void rebuild(bool with_file);

  // Pays now for the page faults that the first pass over the chunks would meet.
  void touch_chunks(size_t count) const noexcept;
  bool keep() noexcept { return mapping_.keep(); }
  // Nothing above may be used afterwards.
  void remove(bool space_is_needed = false) noexcept { mapping_.remove(space_is_needed); }
  void close_in_child() noexcept { mapping_.close_in_child(); }

 private:
  LiveHeader& mapped_header() const { return *reinterpret_cast<LiveHeader*>(mapping_.data()); }
  Mark* mapped_marks() const { return reinterpret_cast<Mark*>(mapping_.data() + kLiveHeaderSize + kLiveNamesSize); }
  std::array<std::span<const Mark>, 2> marks_in_use() const;
  void copy_new_names() const noexcept;
  void copy_everything() noexcept;

  mutable std::mutex mutex_;  // For the names, the marks, the state and a rebuild.
  mutable LiveMapping mapping_;
  mutable LiveHeader own_;
  const std::unique_ptr<char[]> names_;
  const std::unique_ptr<Mark[]> marks_;
  mutable uint64_t names_copied_ = 0;
  uint64_t periodic_marks_ = 0;
  uint64_t other_marks_ = 0;
  // Its release store comes between a new mapping and the header that makes it count as intact.
  std::atomic<uint32_t> generation_{0};
};

}  // namespace opscope::recording
