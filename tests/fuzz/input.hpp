// Turns one fuzzer input into recordings and live files.
//
// Checksums and compression would reject nearly every mutation of a real file. So an input is a list of parts, and this
// code wraps each part in a valid block. Parts are divided by a separator and have no length field, so inserting or
// deleting bytes in one part leaves the others intact. The bytes before the first separator are used as a raw file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/format/chunk_codec.hpp"
#include "recording/format/journal.hpp"

namespace opscope::fuzz {

inline constexpr std::string_view kSeparator = "\xf7PT";

// The byte after a separator, which gives the part's kind. Each comment says what the part holds.
enum class Part : uint8_t {
  kEntry,       // A kind byte and the body of a journal entry.
  kJournal,     // A journal block's payload.
  kChunk,       // A chunk header and its records.
  kFullChunk,   // Likewise, with the records repeated to fill the chunk. That compresses to almost nothing.
  kStats,       // A serial byte and a table.
  kBlock,       // A kind byte, the summary's size in a byte, the summary and the payload.
  kBytes,       // Appended as they are.
  kLiveName,    // The body of a name entry.
  kLiveMark,    // A kind byte and the body of a mark.
  kLiveChunk,   // As kChunk.
  kLiveHeader,  // Replaces the live file's header from `names_size` on.
  kLiveCut,     // Two bytes: how much the live file lacks at its end.
  kLocked,      // The writer is still running.
  kNextFile,    // Later parts go to a second recording. An odd byte gives it the id of the first.
  kWindows,     // A Windows struct: the time range and steps to read.
  kCount,
};

struct Windows {
  int64_t from_ns = 1000;
  int64_t to_ns = -1000;
  uint64_t first_step = 1;
  uint64_t last_step = 2;
};

struct Files {
  std::string recording;
  std::optional<std::string> live;
  bool locked = false;
};

struct Input {
  std::vector<Files> files;
  Windows windows;
};

inline std::string make_part(Part part, std::string_view body = {}, std::string_view tail = {}) {
  return std::string(kSeparator).append(1, static_cast<char>(part)).append(body).append(tail);
}

inline std::string_view take(std::string_view& bytes, size_t size) {
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(taken.size());
  return taken;
}

inline uint8_t take_byte(std::string_view& bytes) { return recording::read_struct<uint8_t>(take(bytes, 1)); }

template <typename T>
void overwrite(T& value, size_t offset, std::string_view bytes) {
  bytes.copy(reinterpret_cast<char*>(&value) + offset, sizeof value - offset);
}

class FilesBuilder {
 public:
  FilesBuilder(uint64_t id, std::string_view start)
      : header_{recording::kFileMagic, recording::kFormatVersion, 1, id},
        recording_(start.empty() ? bytes_of(header_) : start) {
    header_ = recording::read_struct<recording::FileHeader>(recording_);
  }

  void add(Part part, std::string_view body) {
    using recording::BlockKind;
    has_live_ = has_live_ || (part >= Part::kLiveName && part <= Part::kLiveCut);
    switch (part) {
      case Part::kEntry: {
        const recording::EntryKind kind{take_byte(body)};
        append_block(recording_, BlockKind::kJournal, {}, make_entry(kind, body));
        break;
      }
      case Part::kJournal:
        append_block(recording_, BlockKind::kJournal, {}, body);
        break;
      case Part::kChunk:
      case Part::kFullChunk: {
        static recording::ChunkEncoder encoder;
        encoder.append_block(recording_, *make_chunk(body, part == Part::kFullChunk && ++full_chunks_ <= kMaxFull));
        break;
      }
      case Part::kStats: {
        const uint64_t serial = take_byte(body);
        append_block(recording_, BlockKind::kStats, bytes_of(serial), body);
        break;
      }
      case Part::kBlock: {
        const BlockKind kind{take_byte(body)};
        const std::string_view summary = take(body, take_byte(body));
        append_block(recording_, kind, summary, body);
        break;
      }
      case Part::kBytes:
        recording_ += body;
        break;
      case Part::kLiveName:
        names_ += make_entry(recording::EntryKind::kName, body);
        break;
      case Part::kLiveMark: {
        recording::Mark mark{recording::EntryKind{take_byte(body)}, 0, {}};
        overwrite(mark.body, 0, body);
        mark.crc = recording::crc_of(bytes_of(mark.body), static_cast<uint32_t>(mark.kind));
        marks_ += bytes_of(mark);
        break;
      }
      case Part::kLiveChunk:
        chunks_ += bytes_of(*make_chunk(body, false));
        break;
      case Part::kLiveHeader:
        live_header_ = body;
        break;
      case Part::kLiveCut:
        live_cut_ = recording::read_struct<uint16_t>(body);
        break;
      case Part::kLocked:
        locked_ = true;
        break;
      default:
        break;
    }
  }

  Files finish() const { return {recording_, has_live_ ? std::optional(live()) : std::nullopt, locked_}; }

 private:
  // Enough full chunks to fill a thread's stack of open spans. More would make a correct but slow read look like a
  // hang.
  static constexpr size_t kMaxFull = 6;

  static std::unique_ptr<recording::Chunk> make_chunk(std::string_view bytes, bool fill) {
    auto chunk = std::make_unique<recording::Chunk>();
    overwrite(*chunk, 0, bytes);
    take(bytes, sizeof chunk->header);
    size_t words = std::min(bytes.size() / sizeof(recording::Word), recording::kChunkWords);
    for (size_t at = 0; fill && words > 0 && words < recording::kChunkWords; ++at) {
      chunk->records[words++] = chunk->records[at];
    }
    chunk->header.words = static_cast<uint32_t>(words);
    return chunk;
  }

  std::string live() const {
    recording::LiveHeader header{};
    header.file = header_;
    header.file.magic = recording::kLiveMagic;
    header.names_size = header.names_used = names_.size();
    header.mark_count = marks_.size() / sizeof(recording::Mark);
    header.chunk_count = chunks_.size() / recording::kChunkSize;
    overwrite(header, offsetof(recording::LiveHeader, names_size), live_header_);
    std::string bytes(bytes_of(header));
    bytes.resize(recording::kLiveHeaderSize);
    bytes.append(names_).append(marks_).append(chunks_);
    bytes.resize(bytes.size() - std::min(bytes.size(), live_cut_));
    return bytes;
  }

  recording::FileHeader header_;
  std::string recording_;
  size_t full_chunks_ = 0;
  bool locked_ = false;

  bool has_live_ = false;
  std::string live_header_;
  std::string names_;
  std::string marks_;
  std::string chunks_;
  size_t live_cut_ = 0;
};

inline Input unpack(std::string_view bytes) {
  Input input;
  FilesBuilder builder(1, take(bytes, bytes.find(kSeparator)));
  while (!take(bytes, kSeparator.size()).empty()) {
    const auto part = static_cast<Part>(take_byte(bytes) % static_cast<uint8_t>(Part::kCount));
    std::string_view body = take(bytes, bytes.find(kSeparator));
    if (part == Part::kWindows) {
      overwrite(input.windows, 0, body);
    } else if (part == Part::kNextFile && input.files.empty()) {
      input.files.push_back(builder.finish());
      builder = FilesBuilder(2 - take_byte(body) % 2, {});
    } else {
      builder.add(part, body);
    }
  }
  input.files.push_back(builder.finish());
  return input;
}

}  // namespace opscope::fuzz
