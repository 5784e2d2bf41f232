// Writes and reads the entries of the journal, which holds the facts that belong to no thread: names, metadata, clock
// snapshots, steps and losses. An entry is an EntryHeader followed by a body.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "recording/format/block.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

inline std::string make_entry(EntryKind kind, std::string_view body, std::string_view tail = {}) {
  const EntryHeader header{kind, static_cast<uint32_t>(body.size() + tail.size())};
  return std::string(bytes_of(header)).append(body).append(tail);
}

inline std::string make_metadata_entry(std::string key, std::string_view value) {
  return make_entry(EntryKind::kMetadata, key.append(1, '\0'), value);
}

inline std::string make_clock_entry() { return make_entry(EntryKind::kClock, bytes_of(take_clock_snapshot())); }

// Reads a T from `bytes`. Fields that `bytes` lacks read as zero and extra bytes are ignored, because a struct may grow
// at its end within one format version.
template <typename T>
T read_struct(std::string_view bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

// Calls visit(kind, body) for each entry, and stops at an entry that is cut short.
template <typename Visit>
void for_each_entry(std::string_view journal, Visit visit) {
  while (journal.size() >= sizeof(EntryHeader)) {
    const auto header = read_struct<EntryHeader>(journal);
    journal.remove_prefix(sizeof header);
    if (header.size > journal.size()) return;
    visit(header.kind, journal.substr(0, header.size));
    journal.remove_prefix(header.size);
  }
}

// Converts the live file's marks to journal entries. Skips a mark that is unused or fails its checksum.
inline std::string entries_of(std::span<const Mark> marks) {
  std::string entries;
  for (const Mark& mark : marks) {
    if (mark.kind != EntryKind{} && mark.crc == crc_of(bytes_of(mark.body), static_cast<uint32_t>(mark.kind))) {
      entries += make_entry(mark.kind, bytes_of(mark.body));
    }
  }
  return entries;
}

}  // namespace opscope::recording
