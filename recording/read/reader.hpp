// Opens a recording, with its live file if there is one, and decodes its chunks on request. It reads what is intact
// and counts what is not. Use it from one thread at a time.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/file.hpp"
#include "recording/format/chunk_codec.hpp"
#include "recording/format/layout.hpp"
#include "recording/format/records.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::recording {

struct ChunkPlace {
  uint64_t sequence;
  uint64_t offset;  // Of its block, or with `live`, its index among the live file's chunks.
  Ticks first;
  uint32_t spans;
  uint16_t flags;
  bool restates_all;  // So reading can start here.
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
  std::vector<StepEntry> steps;              // In order of both time and number.
  std::string stats;                         // The latest table, in stats mode.
  std::map<uint32_t, ThreadChunks> threads;  // By writer number.
  ThreadChunks channel;
  std::vector<ClockPair> clock_pairs;
  std::map<uint32_t, std::string> devices;  // Their properties, as arguments.
  Losses losses{};
  std::optional<StopEntry> stop;
  Ending ending{};
  uint64_t stored_chunks = 0;  // Chunk blocks in the main file.
  uint64_t stored_spans = 0;   // The begins that their headers count.
  uint64_t damaged_bytes = 0;
  uint64_t file_size = 0;
  bool being_written = false;
  bool has_live_file = false;
  bool has_last_records = false;
  bool is_latest_part = false;
};

class Reader {
 public:
  // Returns a file that holds the recording, each time that it is needed, or throws.
  using Open = std::function<File()>;

  // With `skip_to`, the offset of a block in a recording that is being written, it leaves out those before.
  // Without `open_file`, the file at `path` is read.
  explicit Reader(const std::string& path, uint64_t skip_to = 0, Open open_file = {});

  const Contents& contents() const { return contents_; }
  // Null if the chunk is damaged. The result lasts until the next call.
  const Chunk* read_chunk(const ChunkPlace& place);
  // The same into `room`, for a second reader of chunks that takes turns with the first.
  const Chunk* read_chunk(const ChunkPlace& place, Chunk& room);
  // Gives the descriptor and the buffers back until the next read_chunk(), so that a folder of any size can be open.
  void release_buffers() {
    file_.close();
    scratch_.reset();
    chunk_.reset();
  }

 private:
  void open();
  void read_blocks(uint64_t skip_to);
  void read_journal(std::string_view journal);
  void order_steps();
  void read_entry(EntryKind kind, std::string_view body);
  void add_chunk(const ChunkHeader& header, uint64_t offset, bool live);
  void order_chunks(ThreadChunks& thread) const;

  std::string path_;
  Open open_file_;
  File file_;
  Contents contents_;
  std::vector<std::unique_ptr<Chunk>> live_chunks_;

  struct Scratch {
    ChunkDecoder decoder;
    std::string payload;
  };
  std::unique_ptr<Scratch> scratch_;
  std::unique_ptr<Chunk> chunk_;
};

}  // namespace opscope::recording
