// Writes and reads journal entries. Plain functions: any thread may call them.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "recording/file.hpp"
#include "recording/format.hpp"

namespace opscope::recording {

inline std::string make_entry(EntryKind kind, std::string_view body, std::string_view tail = {}) {
  const EntryHeader header{kind, static_cast<uint32_t>(body.size() + tail.size())};
  return std::string(bytes_of(header)).append(body).append(tail);
}

inline std::string make_metadata_entry(std::string key, std::string_view value) {
  return make_entry(EntryKind::kMetadata, key.append(1, '\0'), value);
}

// A struct may grow at its end within a format version: what is missing reads as zero, and the rest is skipped.
template <typename T>
T read_struct(std::string_view bytes) {
  T value{};
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

// Calls visit(kind, body) for each whole entry.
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

}  // namespace opscope::recording
