#include "recording/live/live_reader.hpp"

#include <fcntl.h>

#include <filesystem>
#include <functional>

#include "recording/format/journal.hpp"
#include "recording/format/records.hpp"

namespace opscope::recording {
namespace {

std::optional<LiveHeader> header_of(const File& live) {
  LiveHeader header{};
  if (!live.read_at(0, &header, sizeof header) || header.file.magic != kLiveMagic ||
      header.names_size > kMaxPayloadSize / 2 || header.mark_count > kMaxPayloadSize / 4 / sizeof(Mark)) {
    return std::nullopt;
  }
  return header;
}

// Returns null if the chunk is free. A running process may reuse the chunk at any moment, so the copy is valid only if
// the header names the same writer and sequence number before and after the read.
std::unique_ptr<Chunk> copy_live_chunk(const File& live, uint64_t offset) {
  ChunkHeader seen{};
  ChunkHeader header{};
  // The first read may see a header that is half written. `writer` is set last, so if the first read sees it, the
  // second read gets a complete header.
  if (!live.read_at(offset, &seen, sizeof seen) || seen.writer == 0 || !live.read_at(offset, &header, sizeof header) ||
      header.words > kChunkWords) {
    return nullptr;
  }
  auto chunk = std::make_unique<Chunk>();
  chunk->header = header;
  ChunkHeader after{};
  if (!live.read_at(offset + sizeof header, chunk->records.data(), header.words * sizeof(Word)) ||
      !live.read_at(offset, &after, sizeof after) || after.writer != seen.writer || after.sequence != seen.sequence ||
      header.writer != seen.writer || header.sequence != seen.sequence) {
    return nullptr;
  }
  // A chunk that was sealed during the read may have gained records after its words were counted.
  if (after.words != header.words) chunk->header.flags &= ~uint32_t{kSealed | kFinal};
  chunk->header.flags |= after.flags & kHasDetached;
  chunk->header.spans = count_begins(*chunk);
  return chunk;
}

}  // namespace

std::optional<LiveHeader> read_live_header(const std::string& path) {
  return header_of(File(path, O_RDONLY | O_NONBLOCK));
}

std::optional<LiveFileCopy> read_live_file(const std::string& recording_path, uint64_t id) {
  std::error_code ignored;
  const File live(live_path_of(std::filesystem::canonical(recording_path, ignored).string()), O_RDONLY | O_NONBLOCK);
  auto header = header_of(live);
  if (!header || header->file.id != id) return std::nullopt;

  LiveFileCopy copy;
  const uint64_t size = live.size();
  const uint64_t marks_offset = kLiveHeaderSize + header->names_size;
  std::vector<Mark> marks(header->mark_count);
  uint64_t offset = marks_offset + marks.size() * sizeof(Mark);
  for (uint64_t index = 0; index < header->chunk_count; ++index, offset += kChunkSize) {
    if (offset + kChunkSize > size) copy.cut_short = true;
    if (offset >= size) break;
    if (auto chunk = copy_live_chunk(live, offset)) copy.chunks.push_back(std::move(chunk));
  }

  // The names are read last, so that they include every name that the chunks above refer to.
  if (const auto latest = header_of(live)) header = latest;
  std::string names(std::min(header->names_used, header->names_size), '\0');
  if (live.read_at(kLiveHeaderSize, names.data(), names.size())) {
    for_each_entry(names, [&](EntryKind kind, std::string_view body) {
      if (kind == EntryKind::kName || kind == EntryKind::kMetadata || kind == EntryKind::kDevice ||
          kind == EntryKind::kModule)
        copy.journal += make_entry(kind, body);
    });
  }
  if (live.read_at(marks_offset, marks.data(), marks.size() * sizeof(Mark))) {
    const auto is_step = [](const Mark& mark) { return mark.kind == EntryKind::kStep; };
    for (const Mark& mark : marks) {
      if (mark.kind != EntryKind{} && !is_step(mark)) copy.journal += entries_of({&mark, 1});
    }
    std::erase_if(marks, std::not_fn(is_step));
    copy.steps = std::move(marks);
  }
  copy.journal += make_entry(EntryKind::kLosses, bytes_of(header->losses));
  copy.ending = header->ending;
  if (!copy.cut_short) copy.journal += make_entry(EntryKind::kLastRecords, {});
  return copy;
}

}  // namespace opscope::recording
