// Opens a recording, with its live file if there is one, and decodes its chunks on request. It reads what is intact
// and counts what is damaged.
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
#include "recording/format/channel_index.hpp"
#include "recording/format/chunk_codec.hpp"
#include "recording/format/layout.hpp"
#include "recording/format/records.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::recording {

struct ChunkPlace {
  uint64_t sequence;
  uint64_t offset;  // Of its block in the file. With `live`, its index among the live file's chunks.
  Ticks first;
  uint32_t spans;
  uint16_t flags;
  bool restates_all;  // The chunk lists every span that is open at its start, so a read can start here.
  bool live;
};

struct ThreadChunks {
  uint32_t tid = 0;
  std::string name;
  std::vector<ChunkPlace> chunks;  // In order of sequence.
};

// Everything about a recording that can be learnt without decoding its chunks.
struct Contents {
  FileHeader header{};
  std::map<std::string, std::string> metadata;
  std::unordered_map<NameId, Name> names;
  std::vector<NameId> modules;  // Those that were called. `names` also has those of the process's earlier recordings.
  std::vector<ClockSnapshot> clock;
  std::vector<Ticks> enables;  // Sorted, like the next.
  std::vector<Ticks> disables;
  std::vector<StepEntry> steps;              // In order of both time and number.
  std::string stats;                         // The latest table, in stats mode.
  std::map<uint32_t, ThreadChunks> threads;  // By writer number.
  ThreadChunks channel;
  ThreadChunks samples;
  std::vector<ClockPair> clock_pairs;
  std::map<uint32_t, std::string> devices;  // The properties of each device, encoded as arguments.
  Losses losses{};
  std::optional<StopEntry> stop;
  Ending ending{};
  uint64_t stored_chunks = 0;  // Chunk blocks in the main file.
  uint64_t stored_spans = 0;   // The sum of the span counts in their headers.
  uint64_t damaged_bytes = 0;
  uint64_t file_size = 0;
  bool being_written = false;
  bool has_live_file = false;
  bool has_last_records = false;
  bool is_latest_part = false;

  // The moment from which no thread's records are left out. 0 unless a ring overwrote some, or the read skipped some.
  Ticks whole_from() const;
};

class Reader {
 public:
  // Opens a file that holds the recording, or throws. The reader calls it again after release_buffers().
  using Open = std::function<File()>;

  // For a recording that is being written, `skip_to` is the offset of the first block to read.
  // Without `open_file`, the file at `path` is read.
  explicit Reader(const std::string& path, uint64_t skip_to = 0, Open open_file = {});

  const Contents& contents() const { return contents_; }
  // Returns null if the chunk is damaged. The result is valid until the next call.
  const Chunk* read_chunk(const ChunkPlace& place);
  // Decodes into `room`, so that the result of the overload above stays valid.
  const Chunk* read_chunk(const ChunkPlace& place, Chunk& room);
  // Returns the index of a chunk of the channel, or null if the chunk is damaged or lies in the live file. If the
  // recording does not store the index, the first call for a chunk decodes it into `room`.
  const ChannelIndex* channel_index(const ChunkPlace& place, Chunk& room);
  // Closes the file and frees the buffers until the next read, so that any number of recordings can be open at once.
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
  std::unordered_map<uint64_t, ChannelIndex> channel_indexes_;  // By the offset of the chunk's block.

  struct Scratch {
    ChunkDecoder decoder;
    std::string payload;
  };
  std::unique_ptr<Scratch> scratch_;
  std::unique_ptr<Chunk> chunk_;
};

}  // namespace opscope::recording
