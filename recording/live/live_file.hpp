// The live file, NAME.live, holds the memory that threads write their records to. It is mapped from disk, so the
// records that the drain has not yet written survive a crash.
//
// Anyone can truncate or overwrite a file, so opscope does not trust the mapping. The names, marks and counts are kept
// in the process's own memory, and the file gets a copy. Only the records in the chunks are read back.
//
// Any thread may use a LiveFile, until the drain removes it.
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

// Stores to a field that other threads or processes read. The release order makes the data that the field describes
// visible before the field itself.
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
  bool beside;         // Whether the live file may be on the recording's disk.
  bool on_small_disk;  // If so, disk space for the names is reserved only as they are added.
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

  // Appends one journal entry, made of `parts`, to the names area, whose entries last as long as the recording. The
  // caller must make sure that the entry fits.
  void add_name_entry(std::initializer_list<std::string_view> parts) const noexcept;
  std::string_view name_entries() const { return {names_.get(), read_published(own_.names_used)}; }

  // The counters publish nothing, so relaxed order is enough.
  void count_loss(uint64_t Losses::*cause, uint64_t spans) const noexcept {
    std::atomic_ref(own_.losses.*cause).fetch_add(spans, std::memory_order_relaxed);
    std::atomic_ref(mapped_header().losses.*cause).fetch_add(spans, std::memory_order_relaxed);
  }
  void set_loss(uint64_t Losses::*cause, uint64_t value) const noexcept;
  Losses losses() const noexcept;
  void set_state(StateFlag flag, bool set) const noexcept;
  // Stores how the process ends, when it is about to end without stopping the recording.
  void set_ending(Ending ending) const noexcept;

  // Stores journal entries of up to 24 bytes as marks, in a ring where the newest replace the oldest. The `periodic`
  // entries, which are clock snapshots, have a ring of their own.
  void add_marks(std::string_view entries, bool periodic);
  std::string mark_entries() const;
  // Returns the names, marks and losses as journal entries.
  std::string journal() const;

  // Whether the chunks that were taken in this generation still hold what was written to them. Call it after reading a
  // chunk, not before.
  bool is_intact(uint32_t generation) const noexcept;
  uint32_t generation() const noexcept { return generation_.load(std::memory_order_acquire); }
  // Recovers from damage: starts a new generation, with empty chunks. They are in a new file if `with_file` is set, and
  // otherwise in anonymous memory.
  void rebuild(bool with_file);

  // Takes the page faults of the first `count` chunks in advance, so that no operator has to.
  void touch_chunks(size_t count) const noexcept;
  bool keep() noexcept { return mapping_.keep(); }
  // Unmaps the live file and deletes it, unless it is kept. None of the functions above may be called afterwards.
  void remove(bool space_is_needed = false) noexcept { mapping_.remove(space_is_needed); }
  void close_in_child() noexcept { mapping_.close_in_child(); }

 private:
  LiveHeader& mapped_header() const { return *reinterpret_cast<LiveHeader*>(mapping_.data()); }
  Mark* mapped_marks() const { return reinterpret_cast<Mark*>(mapping_.data() + kLiveHeaderSize + kLiveNamesSize); }
  std::array<std::span<const Mark>, 2> marks_in_use() const;
  void copy_new_names() const noexcept;
  void copy_everything() noexcept;

  mutable std::mutex mutex_;  // Guards the names, the marks and the state, and is held during a rebuild.
  mutable LiveMapping mapping_;
  mutable LiveHeader own_;
  const std::unique_ptr<char[]> names_;
  const std::unique_ptr<Mark[]> marks_;
  mutable uint64_t names_copied_ = 0;
  uint64_t periodic_marks_ = 0;
  uint64_t other_marks_ = 0;
  // Counts the rebuilds. Its release store comes after the new mapping is made, and before the header is written that
  // makes is_intact() accept that mapping.
  std::atomic<uint32_t> generation_{0};
};

}  // namespace opscope::recording
