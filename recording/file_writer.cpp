#include "recording/file_writer.hpp"

#include <unistd.h>

#include <cerrno>

#include "recording/block.hpp"
#include "recording/failure.hpp"
#include "recording/journal.hpp"

namespace opscope::recording {
namespace {

constexpr int kOverMaxSize = -1;
constexpr int kPoolWasEmpty = -2;
constexpr uint64_t kRoomForClosing = 256;
constexpr size_t kMaxQueuedEntries = 1 << 20;

}  // namespace

FileWriter::FileWriter(const File& file, std::string path, uint64_t size, uint64_t max_size, LiveFile& live)
    : file_(file), path_(std::move(path)), size_(size), max_size_(max_size), live_(live) {}

void FileWriter::add_entries(std::string_view entries) {
  // The queue fills only while nothing can be written, and then there are no records for the entries to describe.
  if (entries_.size() < kMaxQueuedEntries) entries_.append(entries);
}

int FileWriter::write_blocks() {
  if (file_.write_at(size_, blocks_)) {
    size_ += blocks_.size();
    return 0;
  }
  const int error = errno;
  // If this fails too, the next write covers the torn block, or the reader skips it.
  [[maybe_unused]] const int ignored = ftruncate(file_.descriptor(), static_cast<off_t>(size_));
  return error;
}

int FileWriter::append(const Chunk* chunk) {
  if (reached_max_size_) return kOverMaxSize;
  const uint64_t names_used = read_published(live_.header().names_used);
  const Losses losses = live_.losses();
  std::string journal = entries_;
  journal.append(live_.names() + names_written_, names_used - names_written_);
  if (losses != losses_written_) journal += make_entry(EntryKind::kLosses, bytes_of(losses));

  blocks_.clear();
  if (!journal.empty()) append_block(blocks_, BlockKind::kJournal, {}, journal);
  if (chunk != nullptr) {
    append_block(blocks_, BlockKind::kChunk, bytes_of(chunk->header),
                 encoder_.encode({chunk->records.data(), chunk->header.words}));
  }
  reached_max_size_ = max_size_ != 0 && size_ + blocks_.size() + kRoomForClosing > max_size_;
  if (const int error = reached_max_size_ ? kOverMaxSize : write_blocks(); error != 0) return error;

  entries_.clear();
  names_written_ = names_used;
  losses_written_ = losses;
  if (losses.pool_empty != 0) warn_of_loss(kPoolWasEmpty);
  return 0;
}

void FileWriter::write_journal() noexcept {
  try {
    append(nullptr);
  } catch (const std::exception&) {  // Out of memory. The entries stay queued.
  }
}

void FileWriter::write_chunk(const Chunk& chunk) noexcept {
  int error = ENOMEM;
  try {
    error = append(&chunk);
    if (error != 0) warn_of_loss(error);
  } catch (const std::exception&) {  // Out of memory, which is counted below.
  }
  if (error == 0) {
    ++totals_.chunks;
    totals_.spans += chunk.header.spans;
  } else {
    live_.count_loss(error == kOverMaxSize ? &Losses::max_size : &Losses::write_failed, chunk.header.spans);
  }
}

void FileWriter::warn_of_loss(int error) {
  if (std::exchange(warned_, true)) return;
  const std::string cause = error == kOverMaxSize    ? "max_size is reached"
                            : error == kPoolWasEmpty ? "the buffer ran out (a larger buffer would help)"
                                                     : describe_errno(error);
  warn(fmt::format("{}: {}; the job goes on, and `opscope info` counts the dropped spans", path_, cause));
}

void FileWriter::finish(Ticks stopped) noexcept {
  write_journal();
  try {
    totals_.ticks = stopped;
    blocks_.clear();
    append_block(blocks_, BlockKind::kJournal, {},
                 make_entry(EntryKind::kClock, bytes_of(take_clock_snapshot())) +
                     make_entry(EntryKind::kLosses, bytes_of(live_.losses())) +
                     make_entry(EntryKind::kStop, bytes_of(totals_)));
    int error = write_blocks();
    live_.remove();
    if (error != 0) error = write_blocks();  // On a full disk, the side file's space is now free.
    if (error != 0) warn_of_loss(error);
    if (!file_.is_at(path_)) warn(fmt::format("{}: moved or deleted while it was being written", path_));
  } catch (const std::exception&) {  // Out of memory. The recording reads as incomplete.
  }
}

}  // namespace opscope::recording
