#include "recording/write/name_table.hpp"

#include <algorithm>

namespace opscope::recording {

NameTable& NameTable::instance() {
  static auto* const table = new NameTable;  // Never destroyed: threads may run operators during exit.
  return *table;
}

std::atomic<const Name*>& NameTable::slot_for(Category category, std::string_view text) noexcept {
  for (size_t index = std::hash<std::string_view>{}(text);; ++index) {
    auto& slot = slots_[index % kSlots];
    const Name* name = slot.load(std::memory_order_acquire);
    if (name == nullptr || (name->category == category && name->text == text)) return slot;
  }
}

size_t NameTable::room_for(Category category, std::string_view text) noexcept {
  return std::max(kEntryOverhead + text.size(), category == Category::kDetail ? kMinDetailSize : 0);
}

bool NameTable::has_room(Category category, std::string_view text) const noexcept {
  const auto index = static_cast<size_t>(category);
  return used_[index].load(std::memory_order_relaxed) + room_for(category, text) <= kRoom[index];
}

const Name* NameTable::intern(Category category, std::string_view text) noexcept {
  // Another thread may have filled the empty slot with a different name since slot_for() saw it.
  const Name* known = slot_for(category, text).load(std::memory_order_acquire);
  if (known != nullptr && known->category == category && known->text == text) return known;
  if (!has_room(category, text)) return nullptr;

  const std::lock_guard lock(mutex_);
  auto& slot = slot_for(category, text);
  known = slot.load(std::memory_order_relaxed);
  if (known != nullptr || !has_room(category, text)) return known;
  try {
    names_.push_back({static_cast<NameId>(names_.size() + 1), category, std::string(text)});
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  used_[static_cast<size_t>(category)].fetch_add(room_for(category, text), std::memory_order_relaxed);
  mirror(names_.back().id, category, text);
  slot.store(&names_.back(), std::memory_order_release);
  return &names_.back();
}

bool NameTable::is_scope(NameId id) {
  const std::lock_guard lock(mutex_);
  return id != kInlineName && id <= names_.size() && names_[id - 1].category == Category::kScope;
}

bool NameTable::note_called_module(NameId id) {
  const std::lock_guard lock(mutex_);
  if (!modules_.contains(id)) {
    constexpr auto kDetails = static_cast<size_t>(Category::kDetail);
    constexpr size_t kNoteSize = sizeof(EntryHeader) + sizeof id;
    if (used_[kDetails].load(std::memory_order_relaxed) + kNoteSize > kRoom[kDetails]) return false;
    used_[kDetails].fetch_add(kNoteSize, std::memory_order_relaxed);
  }
  CalledModule& module = modules_[id];
  module.is_forgotten = false;
  mirror(id, module);
  return true;
}

void NameTable::forget_called_modules() {
  const std::lock_guard lock(mutex_);
  for (auto& [id, module] : modules_) module.is_forgotten = true;
}

void NameTable::mirror_to(const LiveFile* live) {
  const std::lock_guard lock(mutex_);
  live_ = live;
  entries_size_ = 0;
  last_recording_detail_ = kMaxNames;
  for (std::atomic<size_t>& used : recording_details_used_) used.store(0, std::memory_order_relaxed);
  recording_number_.fetch_add(1, std::memory_order_relaxed);
  for (const Name& name : names_) mirror(name.id, name.category, name.text);
  for (auto& [id, module] : modules_) mirror(id, module);
}

void NameTable::mirror(NameId id, CalledModule& module) noexcept {
  if (live_ == nullptr || module.is_forgotten || module.noted_in == recording_number()) return;
  module.noted_in = recording_number();
  live_->add_name_entry({bytes_of(EntryHeader{EntryKind::kModule, sizeof id}), bytes_of(id)});
}

void NameTable::mirror(NameId id, Category category, std::string_view text) noexcept {
  if (live_ == nullptr) return;
  const EntryHeader header{EntryKind::kName, static_cast<uint32_t>(sizeof(NameEntry) + text.size())};
  live_->add_name_entry({bytes_of(header), bytes_of(NameEntry{id, category}), text});
}

NameId NameTable::add_recording_detail(DetailRoom room, std::string_view bytes) noexcept {
  std::atomic<size_t>& used = recording_details_used_[static_cast<size_t>(room)];
  const size_t size = kEntryOverhead + bytes.size();
  const auto fits = [&] {
    return used.load(std::memory_order_relaxed) + size <= kRoomForRecordingDetails[static_cast<size_t>(room)];
  };
  if (!fits()) return 0;
  const std::lock_guard lock(mutex_);
  if (live_ == nullptr || !fits()) return 0;
  used.fetch_add(size, std::memory_order_relaxed);
  const NameId id = ++last_recording_detail_;
  mirror(id, Category::kDetail, bytes);
  return id;
}

bool NameTable::add_lasting_entry(std::string_view entry) noexcept {
  const std::lock_guard lock(mutex_);
  if (live_ == nullptr || entries_size_ + entry.size() > kRoomForEntries) return false;
  entries_size_ += entry.size();
  live_->add_name_entry({entry});
  return true;
}

}  // namespace opscope::recording
