// Interns names, so that a record can refer to a name by a small id. A name lasts as long as the process, so tracers
// can cache its id. Any thread may call the table, and finding a known name takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "recording/format/layout.hpp"
#include "recording/live/live_file.hpp"

namespace opscope::recording {

struct Name {
  NameId id;
  Category category;
  std::string text;
};

inline constexpr NameId kMaxNames = 1 << 17;

// Each user of add_recording_detail() has its own room.
enum class DetailRoom { kShapes, kFunctions };

class NameTable {
 public:
  static NameTable& instance();

  // Returns null for a new name once its category's room is used up. Each category has its own room, so that scopes
  // cannot crowd out operators.
  const Name* intern(Category category, std::string_view text) noexcept;

  bool is_scope(NameId id);

  // Notes that the module with this interned detail has been called. The note goes into the current recording, and
  // into each later one until forget_called_modules(). Returns false if there is no room.
  bool note_called_module(NameId id);
  void forget_called_modules();

  // Stores a journal entry with the names of the current recording, where it survives both flight mode's ring and a
  // kill. Returns false if there is no recording, or no room.
  bool add_lasting_entry(std::string_view entry) noexcept;

  // Stores a detail in the current recording only, whereas an interned one is copied into every later recording.
  // Returns its id, which is greater than any interned name's, or 0 if there is no room.
  NameId add_recording_detail(DetailRoom room, std::string_view bytes) noexcept;
  // A number that differs from one recording to the next. Opening the gate publishes it.
  static uint32_t recording_number() noexcept { return recording_number_.load(std::memory_order_relaxed); }

  // Copies every name, present and future, into this live file, until the next call. Null stops the copying.
  void mirror_to(const LiveFile* live);

  std::mutex& mutex_for_fork() { return mutex_; }

 private:
  static constexpr size_t kCategories = 3;
  static constexpr std::array<size_t, kCategories> kRoom{512 << 10, 512 << 10, 2 << 20};
  static constexpr std::array<size_t, 2> kRoomForRecordingDetails{512 << 10, 768 << 10};
  static constexpr size_t kRoomForWarnings = 8192;  // The file writer adds its warnings itself.
  static constexpr size_t kRoomForEntries = kLiveNamesSize - kRoom[0] - kRoom[1] - kRoom[2] -
                                            kRoomForRecordingDetails[0] - kRoomForRecordingDetails[1] -
                                            kRoomForWarnings;
  static constexpr size_t kEntryOverhead = sizeof(EntryHeader) + sizeof(NameEntry);
  // A detail uses at least this much room, which bounds the number of details.
  static constexpr size_t kMinDetailSize = 32;
  static constexpr size_t kSlots = 2 * kMaxNames;  // So the table is at most half full.
  static_assert((kRoom[0] + kRoom[1]) / kEntryOverhead + kRoom[2] / kMinDetailSize <= kMaxNames);

  struct CalledModule {
    bool is_forgotten = false;
    uint32_t noted_in = 0;  // A recording's number.
  };

  static size_t room_for(Category category, std::string_view text) noexcept;
  std::atomic<const Name*>& slot_for(Category category, std::string_view text) noexcept;
  bool has_room(Category category, std::string_view text) const noexcept;
  void mirror(NameId id, Category category, std::string_view text) noexcept;
  void mirror(NameId id, CalledModule& module) noexcept;

  // A slot's release store publishes a Name, which never changes afterwards. Static, so that only the pages in use
  // take memory.
  static inline std::array<std::atomic<const Name*>, kSlots> slots_{};
  // These are changed under the lock. They are read without it only to give up early, so relaxed order is enough.
  std::array<std::atomic<size_t>, kCategories> used_{};
  std::array<std::atomic<size_t>, kRoomForRecordingDetails.size()> recording_details_used_{};
  static inline std::atomic<uint32_t> recording_number_{0};

  std::mutex mutex_;
  std::deque<Name> names_;
  std::map<NameId, CalledModule> modules_;
  const LiveFile* live_ = nullptr;
  size_t entries_size_ = 0;
  NameId last_recording_detail_ = kMaxNames;
};

}  // namespace opscope::recording
