// Opens a recording, with its side file if there is one, and decodes its chunks on request. It reads what is intact
// and counts what is not. Use it from one thread at a time.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "recording/chunk_codec.hpp"
#include "recording/file.hpp"
#include "recording/format.hpp"
#include "recording/name_table.hpp"

namespace opscope::recording {

struct ChunkPlace {
  uint64_t sequence;
  uint64_t offset;  // Of its block, or with `live`, its index among the side file's chunks.
  uint32_t flags;
  bool live;
};

struct ThreadChunks {
  uint32_t tid = 0;
  std::string name;
  std::vector<ChunkPlace> chunks;  // In order of sequence.
};

// All that is known without decoding a chunk.
struct Contents {
  FileHeader header{};
  std::map<std::string, std::string> metadata;
  std::unordered_map<NameId, Name> names;
  std::vector<ClockSnapshot> clock;
  std::vector<Ticks> disables;
  std::map<uint32_t, ThreadChunks> threads;  // By writer number.
  Losses losses{};
  std::optional<StopEntry> stop;
  uint64_t stored_chunks = 0;  // Chunk blocks in the main file.
  uint64_t stored_spans = 0;   // The begins that their headers count.
  uint64_t damaged_bytes = 0;
  uint64_t file_size = 0;
  bool being_written = false;
  bool has_side_file = false;
};

// Whether the file starts as a recording does, whatever its version.
bool is_recording(const File& file);
// Whether a process holds the writer's lock on the file.
bool is_being_written(const File& file);
// Takes the writer's lock, which lasts until the file is closed. False if another open file has it.
bool lock_for_writing(const File& file);

class Reader {
 public:
  explicit Reader(const std::string& path);

  const Contents& contents() const { return contents_; }
  // Null if the chunk is damaged. The result lasts until the next call.
  const Chunk* read_chunk(const ChunkPlace& place);
  // Gives the descriptor and the buffers back until the next read_chunk(), so that a folder of any size can be open.
  void rest() {
    file_.close();
    scratch_.reset();
  }

 private:
  void open();
  void read_side_file();
  void read_blocks();
  void read_entry(EntryKind kind, std::string_view body);
  void add_chunk(const ChunkHeader& header, uint64_t offset, bool live);
  void order_chunks(ThreadChunks& thread) const;

  std::string path_;
  File file_;
  Contents contents_;
  std::vector<std::unique_ptr<Chunk>> live_chunks_;

  struct Scratch {
    ChunkDecoder decoder;
    std::string payload;
    Chunk chunk;
  };
  std::unique_ptr<Scratch> scratch_;
};

struct Record {
  RecordKind kind;
  uint32_t argument;
  Ticks ticks;
  std::span<const Word> payload;

  // For the kinds whose argument is a size.
  std::string_view bytes() const { return {reinterpret_cast<const char*>(payload.data()), argument}; }
};

// Calls visit(const Record&) for each whole record, of known kind or not.
template <typename Visit>
void for_each_record(const Chunk& chunk, Visit visit) {
  const std::span<const Word> words(chunk.records.data(), chunk.header.words);
  Ticks ticks = chunk.header.first;
  for (size_t at = 0; at < words.size();) {
    const Word word = words[at++];
    const size_t size = payload_words_of(word);
    if (size > words.size() - at) return;
    ticks = kind_of(word) == RecordKind::kTime ? words[at] : ticks + delta_of(word);
    visit(Record{kind_of(word), argument_of(word), ticks, words.subspan(at, size)});
    at += size;
  }
}

}  // namespace opscope::recording
