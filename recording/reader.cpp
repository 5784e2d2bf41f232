#include "recording/reader.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "recording/block.hpp"
#include "recording/failure.hpp"
#include "recording/journal.hpp"

namespace opscope::recording {
namespace {

// Locks on the open file, not the process: a reader can test for one without taking it, and closing another
// descriptor does not drop it.
struct flock whole_file(short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  return lock;
}

// Loss counters only grow, so the larger of two readings is the later.
Losses latest(const Losses& a, const Losses& b) {
  return {std::max(a.pool_empty, b.pool_empty), std::max(a.write_failed, b.write_failed),
          std::max(a.max_size, b.max_size), std::max(a.too_deep, b.too_deep)};
}

bool is_plausible(const ChunkHeader& header) { return header.writer != 0 && header.words <= kChunkWords; }

// A running writer may recycle the chunk at any moment, so the copy counts only if its header outlasts the read.
std::unique_ptr<Chunk> copy_live_chunk(const File& side, uint64_t offset) {
  ChunkHeader header{};
  if (!side.read_at(offset, &header, sizeof header) || !is_plausible(header)) return nullptr;
  auto chunk = std::make_unique<Chunk>();
  chunk->header = header;
  ChunkHeader after{};
  if (!side.read_at(offset + sizeof header, chunk->records.data(), header.words * sizeof(Word)) ||
      !side.read_at(offset, &after, sizeof after) || after.writer != header.writer ||
      after.sequence != header.sequence) {
    return nullptr;
  }
  chunk->header.flags |= after.flags & kHasDetached;
  return chunk;
}

}  // namespace

bool is_recording(const File& file) {
  Magic magic{};
  return file.read_at(0, &magic, sizeof magic) && magic == kFileMagic;
}

bool is_being_written(const File& file) {
  struct flock lock = whole_file(F_RDLCK);
  return fcntl(file.descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool lock_for_writing(const File& file) {
  struct flock lock = whole_file(F_WRLCK);
  // Any other error means a file system without locks, where there is nothing better to do than go on.
  return fcntl(file.descriptor(), F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

Reader::Reader(const std::string& path) : path_(path) {
  open();
  FileHeader& header = contents_.header;
  const bool whole_header = file_.read_at(0, &header, sizeof header);
  if (header.magic == kLiveMagic) {
    throw Failure("{}: is the side file of a recording; name the recording beside it, and both are read", path);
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
  // The side file comes first: a chunk leaves it only after it has reached the main file.
  read_side_file();
  read_blocks();
  if (contents_.stop) contents_.being_written = false;
  for (auto& [number, thread] : contents_.threads) order_chunks(thread);
  std::sort(contents_.disables.begin(), contents_.disables.end());
  path_ = std::filesystem::absolute(path).string();
}

void Reader::open() {
  file_ = File(path_, O_RDONLY | O_NONBLOCK);
  if (!file_) throw Failure("{}: cannot open it: {}; check the path", path_, describe_errno(errno));
  if (!file_.is_regular()) throw Failure("{}: is not a regular file; save the recording to one", path_);
}

void Reader::read_side_file() {
  std::error_code ignored;
  const File side(live_path_of(std::filesystem::canonical(path_, ignored).string()), O_RDONLY | O_NONBLOCK);
  LiveHeader header{};
  if (!side.read_at(0, &header, sizeof header) || header.file.magic != kLiveMagic ||
      header.file.id != contents_.header.id || header.names_size > kMaxPayloadSize) {
    return;
  }
  contents_.has_side_file = true;
  const uint64_t size = side.size();
  uint64_t offset = kLiveHeaderSize + header.names_size;
  for (uint64_t index = 0; index < header.chunk_count && offset < size; ++index, offset += kChunkSize) {
    if (auto chunk = copy_live_chunk(side, offset)) live_chunks_.push_back(std::move(chunk));
  }
  // Read again, so that the names cover every chunk above.
  if (!side.read_at(0, &header, sizeof header)) return;
  contents_.losses = header.losses;
  std::string names(std::min<uint64_t>(header.names_used, kMaxPayloadSize), '\0');
  if (side.read_at(kLiveHeaderSize, names.data(), names.size())) {
    for_each_entry(names, [this](EntryKind kind, std::string_view body) { read_entry(kind, body); });
  }
}

void Reader::read_blocks() {
  const uint64_t size = contents_.file_size = file_.size();
  uint64_t offset = sizeof(FileHeader);
  std::string payload;
  while (const auto block = find_block(file_, offset, size)) {
    contents_.damaged_bytes += block->offset - offset;
    offset = block->end();
    if (block->header.kind == BlockKind::kChunk) {
      const auto header = read_struct<ChunkHeader>(block->summary);
      ++contents_.stored_chunks;
      contents_.stored_spans += header.spans;
      add_chunk(header, block->offset, false);
    } else if (block->header.kind == BlockKind::kJournal) {
      if (read_payload(file_, *block, payload)) {
        for_each_entry(payload, [this](EntryKind kind, std::string_view body) { read_entry(kind, body); });
      } else {
        contents_.damaged_bytes += block->end() - block->offset;
      }
    }
  }
  // A block that the writer had not finished is no loss: its chunk is still in the side file.
  if (!contents_.has_side_file && size > offset) contents_.damaged_bytes += size - offset;
  for (size_t index = 0; index < live_chunks_.size(); ++index) add_chunk(live_chunks_[index]->header, index, true);
}

void Reader::read_entry(EntryKind kind, std::string_view body) {
  switch (kind) {
    case EntryKind::kName: {
      const auto entry = read_struct<NameEntry>(body);
      const auto text = body.substr(std::min(body.size(), sizeof entry));
      contents_.names[entry.id] = {entry.id, entry.category, std::string(text)};
      break;
    }
    case EntryKind::kMetadata:
      if (const size_t end = body.find('\0'); end != std::string_view::npos) {
        contents_.metadata[std::string(body.substr(0, end))] = body.substr(end + 1);
      }
      break;
    case EntryKind::kClock:
      contents_.clock.push_back(read_struct<ClockSnapshot>(body));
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
    default:
      break;
  }
}

void Reader::add_chunk(const ChunkHeader& header, uint64_t offset, bool live) {
  ThreadChunks& thread = contents_.threads[header.writer];
  if (thread.chunks.empty() || header.sequence >= thread.chunks.back().sequence) {
    thread.tid = header.tid;
    thread.name.assign(header.thread_name.data(), strnlen(header.thread_name.data(), header.thread_name.size()));
  }
  thread.chunks.push_back({header.sequence, offset, header.flags, live});
}

void Reader::order_chunks(ThreadChunks& thread) const {
  auto& chunks = thread.chunks;
  // Of two copies of a chunk, the main file's was added first, and is the one to keep.
  std::stable_sort(chunks.begin(), chunks.end(), [](const auto& a, const auto& b) { return a.sequence < b.sequence; });
  const auto same = [](const auto& a, const auto& b) { return a.sequence == b.sequence; };
  chunks.erase(std::unique(chunks.begin(), chunks.end(), same), chunks.end());
  if (!contents_.being_written) return;

  // The side file was copied while it changed. A hole there is no loss, so the thread ends before it.
  for (size_t index = 0; index < chunks.size(); ++index) {
    const bool follows = index == 0 ? chunks[0].sequence == 0
                                    : chunks[index].sequence == chunks[index - 1].sequence + 1 &&
                                          (chunks[index - 1].flags & kSealed) != 0;
    if (chunks[index].live && !follows) chunks.resize(index);
  }
}

const Chunk* Reader::read_chunk(const ChunkPlace& place) {
  if (place.live) return live_chunks_[place.offset].get();
  if (!file_) {
    open();
    FileHeader header{};
    if (!file_.read_at(0, &header, sizeof header) || header.id != contents_.header.id) {
      file_.close();
      throw Failure("{}: replaced by another recording since it was opened; open it again", path_);
    }
  }
  if (!scratch_) scratch_ = std::make_unique<Scratch>();
  const auto block = read_block(file_, place.offset, contents_.file_size);
  if (!block || !read_payload(file_, *block, scratch_->payload)) return nullptr;
  Chunk& chunk = scratch_->chunk;
  chunk.header = read_struct<ChunkHeader>(block->summary);
  const bool intact = is_plausible(chunk.header) &&
                      scratch_->decoder.decode(scratch_->payload, {chunk.records.data(), chunk.header.words});
  return intact ? &chunk : nullptr;
}

}  // namespace opscope::recording
