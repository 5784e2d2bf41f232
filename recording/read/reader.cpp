#include "recording/read/reader.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "recording/format/block.hpp"
#include "recording/format/journal.hpp"
#include "recording/live/live_reader.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::recording {
namespace {

// Real keys are single words. `info` pads every key to the longest, so one huge key would make every row huge.
constexpr size_t kMaxMetadataKeySize = 256;

// Loss counters only grow, so the larger of two readings is the later.
Losses latest(const Losses& a, const Losses& b) {
  return {std::max(a.pool_empty, b.pool_empty),   std::max(a.write_failed, b.write_failed),
          std::max(a.max_size, b.max_size),       std::max(a.too_deep, b.too_deep),
          std::max(a.overwritten, b.overwritten), std::max(a.overwritten_until, b.overwritten_until)};
}

bool is_plausible(const ChunkHeader& header) { return header.writer != 0 && header.words <= kChunkWords; }

}  // namespace

Ticks Contents::whole_from() const {
  Ticks ticks = losses.overwritten_until;
  for (const auto& [number, thread] : threads) {
    if (is_latest_part && !thread.chunks.empty() && thread.chunks.front().sequence > 0)
      ticks = std::max(ticks, thread.chunks.front().first);
  }
  return ticks;
}

Reader::Reader(const std::string& path, uint64_t skip_to, Open open_file)
    : path_(path), open_file_(std::move(open_file)) {
  open();
  FileHeader& header = contents_.header;
  const bool whole_header = file_.read_at(0, &header, sizeof header);
  if (header.magic == kLiveMagic) {
    throw Failure("{}: is the live file of a recording; name the recording beside it, and both are read", path);
  }
  if (header.magic != kFileMagic) {
    throw Failure("{}: {}; give a file that opscope recorded", path,
                  file_.size() == 0 ? "is empty, not an opscope recording" : "is not an opscope recording");
  }
  if (!whole_header || header.version == 0) {
    throw Failure("{}: its header is cut short or damaged; copy the file again", path);
  }
  if (header.version > kFormatVersion) {
    throw Failure("{}: written by format {}, and this opscope reads up to {}; upgrade opscope", path, header.version,
                  kFormatVersion);
  }
  contents_.being_written = is_being_written(file_);
  std::vector<Mark> live_steps;
  // Read the live file first. A chunk leaves it only after reaching the main file, so this order misses no chunk.
  if (auto live = read_live_file(path_, header.id)) {
    contents_.has_live_file = true;
    read_journal(live->journal);
    live_steps = std::move(live->steps);
    contents_.ending = live->ending;
    live_chunks_ = std::move(live->chunks);
  }
  std::map<std::string, std::string> live_metadata = std::exchange(contents_.metadata, {});
  const bool live_has_stop = contents_.stop.has_value();
  read_blocks(contents_.has_live_file ? skip_to : 0);
  // Metadata reaches the live file first. So if the main file is unfinished, the live file has the newer values.
  if (live_has_stop || !contents_.stop) std::swap(contents_.metadata, live_metadata);
  contents_.metadata.merge(live_metadata);
  if (contents_.stop) contents_.being_written = false;
  for (auto& [number, thread] : contents_.threads) order_chunks(thread);
  order_chunks(contents_.channel);
  order_chunks(contents_.samples);
  // Checking and sorting thousands of earlier steps would take longer than reading a short stretch.
  std::erase_if(live_steps, [from = contents_.whole_from()](const Mark& mark) {
    return read_struct<StepEntry>(bytes_of(mark.body)).ticks < from;
  });
  read_journal(entries_of(live_steps));
  order_steps();
  std::sort(contents_.enables.begin(), contents_.enables.end());
  std::sort(contents_.disables.begin(), contents_.disables.end());
  path_ = std::filesystem::absolute(path).string();
}

void Reader::open() {
  file_ = open_file_ ? open_file_() : File(path_, O_RDONLY | O_NONBLOCK);
  if (!file_) throw Failure("{}: cannot open it: {}; check the path", path_, describe_errno(errno));
  if (!file_.is_regular()) throw Failure("{}: is not a regular file; save the recording to one", path_);
}

void Reader::read_blocks(uint64_t skip_to) {
  const uint64_t size = contents_.file_size = file_.size();
  uint64_t offset = sizeof(FileHeader);
  uint64_t stats_serial = 0;
  std::string payload;
  while (const auto block = find_block(file_, offset, size)) {
    contents_.damaged_bytes += block->offset - offset;
    contents_.is_latest_part = contents_.is_latest_part || skip_to > block->end();
    offset = std::max(block->end(), skip_to);
    const BlockKind kind = block->header.kind;
    if (kind == BlockKind::kChunk) {
      const auto header = read_struct<ChunkHeader>(block->summary);
      ++contents_.stored_chunks;
      contents_.stored_spans += header.spans;
      add_chunk(header, block->offset, false);
      if (auto index = read_channel_index(block->summary)) channel_indexes_.emplace(block->offset, std::move(*index));
    } else if (kind != BlockKind::kJournal && kind != BlockKind::kStats) {
      continue;
    } else if (!read_payload(file_, *block, payload)) {
      contents_.damaged_bytes += block->end() - block->offset;
    } else if (kind == BlockKind::kJournal) {
      read_journal(payload);
    } else if (const auto serial = read_struct<uint64_t>(block->summary); serial > stats_serial) {
      stats_serial = serial;
      contents_.stats = payload;
    }
  }
  // An unfinished last block is not a loss if the live file still has its chunks.
  if (!contents_.has_live_file && size > offset) contents_.damaged_bytes += size - offset;
  if (contents_.has_live_file && stats_serial > 0) contents_.damaged_bytes = 0;
  for (size_t index = 0; index < live_chunks_.size(); ++index) add_chunk(live_chunks_[index]->header, index, true);
}

void Reader::read_journal(std::string_view journal) {
  for_each_entry(journal, [this](EntryKind kind, std::string_view body) { read_entry(kind, body); });
}

void Reader::order_steps() {
  // A step number repeats if the file and the live file both have its mark, or if opscope.step() took over from the
  // optimizer and restarted the count. The later mark wins.
  std::vector<StepEntry> marks = std::exchange(contents_.steps, {});
  std::sort(marks.begin(), marks.end(), [](const auto& a, const auto& b) { return a.ticks < b.ticks; });
  for (const StepEntry& mark : marks) {
    while (!contents_.steps.empty() && contents_.steps.back().number >= mark.number) contents_.steps.pop_back();
    contents_.steps.push_back(mark);
  }
}

void Reader::read_entry(EntryKind kind, std::string_view body) {
  switch (kind) {
    case EntryKind::kName: {
      const auto entry = read_struct<NameEntry>(body);
      const auto text = clip_text(body.substr(std::min(body.size(), sizeof entry)), kMaxNameSize);
      contents_.names[entry.id] = {entry.id, entry.category, std::string(text)};
      break;
    }
    case EntryKind::kModule:
      contents_.modules.push_back(read_struct<NameId>(body));
      break;
    case EntryKind::kMetadata:
      if (const size_t end = body.find('\0'); end <= kMaxMetadataKeySize) {
        contents_.metadata[std::string(body.substr(0, end))] = body.substr(end + 1);
      }
      break;
    case EntryKind::kClock:
      contents_.clock.push_back(read_struct<ClockSnapshot>(body));
      break;
    case EntryKind::kClockPair:
      contents_.clock_pairs.push_back(read_struct<ClockPair>(body));
      break;
    case EntryKind::kDevice:
      contents_.devices[read_struct<uint32_t>(body)] = body.substr(std::min(body.size(), sizeof(uint32_t)));
      break;
    case EntryKind::kEnable:
      contents_.enables.push_back(read_struct<Ticks>(body));
      break;
    case EntryKind::kDisable:
      contents_.disables.push_back(read_struct<Ticks>(body));
      break;
    case EntryKind::kLosses:
      contents_.losses = latest(contents_.losses, read_struct<Losses>(body));
      break;
    case EntryKind::kStop:
      contents_.stop = read_struct<StopEntry>(body);
      break;
    case EntryKind::kEnding:
      contents_.ending = read_struct<Ending>(body);
      break;
    case EntryKind::kStep:
      contents_.steps.push_back(read_struct<StepEntry>(body));
      break;
    case EntryKind::kLastRecords:
      contents_.has_last_records = true;
      break;
    case EntryKind::kLatestPart:
      contents_.is_latest_part = true;
      break;
    default:
      break;
  }
}

void Reader::add_chunk(const ChunkHeader& header, uint64_t offset, bool live) {
  ThreadChunks& shared = header.writer == kChannelWriter ? contents_.channel : contents_.samples;
  ThreadChunks& thread = header.writer >= kSampleWriter ? shared : contents_.threads[header.writer];
  if (thread.chunks.empty() || header.sequence >= thread.chunks.back().sequence) {
    thread.tid = header.tid;
    thread.name.assign(header.thread_name.data(), strnlen(header.thread_name.data(), header.thread_name.size()));
  }
  thread.chunks.push_back({header.sequence, offset, header.first, header.spans, static_cast<uint16_t>(header.flags),
                           header.depth <= kMaxRestatedSpans, live});
}

void Reader::order_chunks(ThreadChunks& thread) const {
  auto& chunks = thread.chunks;
  // Of two copies of a chunk, keep the first, which is the fuller. In a snapshot keep the last, because that copy was
  // made at the snapshot's moment.
  const bool is_snapshot = contents_.stop && contents_.metadata.contains("snapshot");
  if (is_snapshot) std::reverse(chunks.begin(), chunks.end());
  std::stable_sort(chunks.begin(), chunks.end(), [](const auto& a, const auto& b) { return a.sequence < b.sequence; });
  const auto same = [](const auto& a, const auto& b) { return a.sequence == b.sequence; };
  chunks.erase(std::unique(chunks.begin(), chunks.end(), same), chunks.end());
  if (is_snapshot &&
      std::erase_if(chunks, [&](const auto& chunk) { return chunk.first > contents_.stop->ticks; }) > 0 &&
      !chunks.empty()) {
    chunks.back().flags &= static_cast<uint16_t>(~kSealed);
  }
  if (!contents_.being_written) return;

  // The live file was changing while it was copied, so a chunk that is missing from the copy was not lost. Keep one
  // unbroken run of chunks: the run that continues the main file or, for a ring, the longest run.
  const auto follows = [&](size_t at) {
    return !chunks[at].live ||
           (chunks[at].sequence == chunks[at - 1].sequence + 1 && (chunks[at - 1].flags & kSealed) != 0);
  };
  const bool may_start_late = contents_.is_latest_part || !contents_.stats.empty();
  size_t best_begin = 0;
  size_t best_end = 0;
  for (size_t begin = 0, end = 0; begin < chunks.size(); begin = end) {
    if (chunks[begin].live && chunks[begin].sequence != 0 && !may_start_late) break;
    for (end = begin + 1; end < chunks.size() && follows(end);) ++end;
    if (end - begin >= best_end - best_begin) std::tie(best_begin, best_end) = std::pair(begin, end);
  }
  chunks.resize(best_end);
  chunks.erase(chunks.begin(), chunks.begin() + static_cast<ptrdiff_t>(best_begin));
}

const Chunk* Reader::read_chunk(const ChunkPlace& place) {
  if (!chunk_) chunk_ = std::make_unique<Chunk>();
  return read_chunk(place, *chunk_);
}

const Chunk* Reader::read_chunk(const ChunkPlace& place, Chunk& room) {
  if (place.live) return live_chunks_[place.offset].get();
  if (!file_) {
    open();
    if (id_of(file_) != contents_.header.id) {
      file_.close();
      throw Failure("{}: replaced by another recording since it was opened; open it again", path_);
    }
  }
  if (!scratch_) scratch_ = std::make_unique<Scratch>();
  const auto block = read_block(file_, place.offset, contents_.file_size);
  if (!block || !read_payload(file_, *block, scratch_->payload)) return nullptr;
  room.header = read_struct<ChunkHeader>(block->summary);
  const bool intact = is_plausible(room.header) &&
                      scratch_->decoder.decode(scratch_->payload, {room.records.data(), room.header.words});
  return intact ? &room : nullptr;
}

const ChannelIndex* Reader::channel_index(const ChunkPlace& place, Chunk& room) {
  if (place.live) return nullptr;
  if (const auto known = channel_indexes_.find(place.offset); known != channel_indexes_.end()) return &known->second;
  const Chunk* chunk = read_chunk(place, room);
  return chunk != nullptr ? &(channel_indexes_[place.offset] = index_channel_chunk(*chunk)) : nullptr;
}

}  // namespace opscope::recording
