#include "recording/store/file_writer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <filesystem>

#include "base/failure.hpp"
#include "recording/format/block.hpp"
#include "recording/format/journal.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::recording {
namespace {

// Reasons for losing records that have no errno.
constexpr int kOverCap = -1;
constexpr int kOverAllowance = -2;
constexpr int kUnderMinFree = -3;
constexpr int kPoolWasEmpty = -4;
constexpr int kDeleted = -5;
constexpr int kOverwritten = -6;
constexpr int kLiveFileDamaged = -7;

constexpr uint64_t kRoomForClosing = 256;
constexpr uint64_t kRoomForMetadata = 2048;  // The reason for a loss, and an exception's message.
constexpr size_t kMaxQueuedEntries = 2 << 20;
constexpr uint64_t kUsualStoredChunkSize = 8 << 10;

bool is_size_limit(int error) { return error == kOverCap || error == kOverAllowance; }

std::string describe_loss(int error, uint64_t min_free) {
  switch (error) {
    case kOverCap:
    case kOverAllowance:
      return "max_size is reached (by default, a tenth of the free disk space)";
    case kUnderMinFree:
      return fmt::format("No space left on the disk beyond min_free ({:.1f} MB), so records are dropped until there is",
                         static_cast<double>(min_free) / 1e6);
    case kPoolWasEmpty:
      return "the buffer ran out (a larger buffer would help)";
    case kDeleted:
      return "was deleted, so the recording is lost";
    case kOverwritten:
      return "was truncated or overwritten, so the recording is lost";
    case kLiveFileDamaged:
      return "its .live file was truncated or overwritten, and the records in it were lost";
    case EBADF:
      return "the job closed its descriptor";
    default:
      return describe_errno(error);
  }
}

// Readers warn of the metadata under these keys. The counts alone would not tell these causes from a failed write.
const char* metadata_key_for(int error) {
  if (error == kUnderMinFree) return "disk_warning";
  if (error == kLiveFileDamaged) return "side_file_warning";
  return error == kOverwritten ? "output_warning" : nullptr;
}

}  // namespace

FileWriter::FileWriter(const File& file, std::string path, std::string opening, DiskBudget& budget, LiveFile& live,
                       ChunkPool& pool, bool keeps_end, OnLost on_lost)
    : file_(file),
      path_(std::move(path)),
      opening_(std::move(opening)),
      budget_(budget),
      live_(live),
      pool_(pool),
      reserve_(keeps_end ? std::min({pool.size() * kChunkSize / 16, budget.cap() / 4, budget.first_room() / 4}) : 0),
      on_lost_(std::move(on_lost)),
      size_(opening_.size()) {}

void FileWriter::add_entries(std::string_view entries) {
  entries_.append(entries);
  keep_latest_entries(kMaxQueuedEntries);
}

// The queue grows only while nothing can be written, and then only the latest entries have records to describe.
void FileWriter::keep_latest_entries(size_t limit) noexcept {
  if (entries_.size() <= limit) return;
  size_t old = 0;
  uint64_t steps = 0;
  for_each_entry(entries_, [&](EntryKind kind, std::string_view body) {
    if (entries_.size() - old <= limit / 2) return;
    old += sizeof(EntryHeader) + body.size();
    steps += kind == EntryKind::kStep ? 1 : 0;
  });
  entries_.erase(0, old);
  count_lost_steps(steps);
}

// Like the counts of hooks/limit_hits.hpp, this one is stored each time that it doubles, and exactly at the stop.
void FileWriter::count_lost_steps(uint64_t steps) noexcept {
  const uint64_t before = std::exchange(steps_lost_, steps_lost_ + steps);
  if (std::bit_width(steps_lost_) > std::bit_width(before)) store_lost_steps();
}

void FileWriter::store_lost_steps() noexcept try {
  if (steps_lost_ > 0)
    live_.add_name_entry({make_metadata_entry("limit_hits.step_marks", std::to_string(steps_lost_))});
} catch (const std::exception&) {  // Out of memory. An earlier count stands.
}

bool FileWriter::holds_what_was_written() const {
  const uint64_t written = size_.load(std::memory_order_acquire);
  return file_.size() >= written && id_of(file_) == read_struct<FileHeader>(opening_).id;
}

// An overwritten file may now be a backup that somebody restored, so it is never written to again.
int FileWriter::check_file() {
  if (!file_.is_still_ours()) return EBADF;
  if (file_lost_ == 0 && !holds_what_was_written()) warn_of_loss(file_lost_ = kOverwritten);
  return file_lost_;
}

int FileWriter::admit(uint64_t offset) {
  const uint64_t reserve = kRoomForClosing + kRoomForMetadata + (is_closing_ ? 0 : reserve_);
  constexpr std::array kErrors{0, kOverCap, kOverAllowance, kUnderMinFree};
  return kErrors[static_cast<size_t>(
      budget_.admit({offset, blocks_.size(), reserve, live_.bytes_beside(), is_closing_}))];
}

int FileWriter::write_blocks() {
  if (const int error = check_file(); error != 0) return error;
  const uint64_t size = size_.load(std::memory_order_relaxed);
  if (file_.write_at(size, blocks_)) {
    size_.store(size + blocks_.size(), std::memory_order_release);
    return 0;
  }
  const int error = errno;
  file_.truncate(size);
  return error;
}

int FileWriter::append(std::span<Chunk* const> chunks) noexcept try {
  const std::string_view names = live_.name_entries();
  const Losses losses = live_.losses();
  std::string journal = entries_;
  journal += names.substr(names_written_);
  if (losses != losses_written_) journal += make_entry(EntryKind::kLosses, bytes_of(losses));

  blocks_.clear();
  if (!journal.empty()) append_block(blocks_, BlockKind::kJournal, {}, journal);
  uint64_t stored = 0;
  uint64_t spans = 0;
  uint64_t damaged_spans = 0;
  for (const Chunk* chunk : chunks) {
    const bool intact = pool_.read(chunk, *chunk_);
    if (intact) encoder_.append_block(blocks_, *chunk_);
    stored += intact ? 1 : 0;
    (intact ? spans : damaged_spans) += chunk_->header.spans;
  }
  if (!blocks_.empty()) {
    if (const int error = admit(size()); error != 0) return error;
    if (const int error = write_blocks(); error != 0) return error;
  }
  entries_.clear();
  names_written_ = names.size();
  losses_written_ = losses;
  chunks_written_ += stored;
  spans_written_ += spans;
  if (stored < chunks.size()) {
    live_.count_loss(&Losses::write_failed, damaged_spans);
    warn_of_loss(kLiveFileDamaged);
  }
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

void FileWriter::write_journal() noexcept {
  if (failure_ == 0) failure_ = append({});
  if (failure_ != 0) keep_latest_entries(reserve_ / 2);
}

// One write costs far less than several. If it fails, some of the chunks may still fit.
size_t FileWriter::write_chunks(std::span<Chunk* const> chunks) noexcept {
  if (failure_ == 0 && chunks.size() > 1 && append(chunks) == 0) return chunks.size();
  size_t done = 0;
  while (failure_ == 0 && done < chunks.size() && (failure_ = append(chunks.subspan(done, 1))) == 0) ++done;
  return done;
}

size_t FileWriter::chunks_to_keep() const {
  const uint64_t stored_size = chunks_written_ > 0 ? size() / chunks_written_ : kUsualStoredChunkSize;
  return std::min<size_t>(reserve_ / stored_size + 1, pool_.size() / 2);
}

void FileWriter::drop(const Chunk* chunk) noexcept {
  live_.count_loss(is_size_limit(failure_) ? &Losses::max_size : &Losses::write_failed, pool_.spans_in(chunk));
  warn_of_loss(failure_);
}

const Chunk* FileWriter::read_chunk(const Chunk* chunk) noexcept {
  if (pool_.read(chunk, *chunk_)) return chunk_.get();
  spans_damaged_ += chunk_->header.spans;
  live_.count_loss(&Losses::write_failed, chunk_->header.spans);
  warn_of_loss(kLiveFileDamaged);
  return nullptr;
}

void FileWriter::write_last(std::span<Chunk* const> chunks, bool precious) {
  start_closing();
  failure_ = append({});
  size_t left = chunks.size();
  while (left > 0 && write_chunks(chunks.subspan(left - 1, 1)) == 1) --left;
  const bool disk_refused = failure_ > 0 || failure_ == kUnderMinFree;
  live_file_kept_ = left > 0 && ((precious && disk_refused) || failure_ == EBADF) && live_.keep();
  if (live_file_kept_) {
    std::error_code ignored;
    warn(fmt::format("{}: {}; its last records stay in {}, and are read from there", path_,
                     failure_ > 0 ? describe_loss(failure_, 0) : "the disk has less than min_free left",
                     std::filesystem::canonical(live_.path(), ignored).string()));
    return;
  }
  for (const Chunk* chunk : chunks.first(left)) drop(chunk);
}

bool FileWriter::write_stats(std::string_view table, uint64_t unstored_spans) noexcept {
  const int error = replace_stats(table);
  // The next table that is stored makes up for a failure, so these two counts can fall again.
  live_.set_loss(&Losses::max_size, is_size_limit(error) ? unstored_spans : 0);
  live_.set_loss(&Losses::write_failed, spans_damaged_ + (error != 0 && !is_size_limit(error) ? unstored_spans : 0));
  if (error != 0) warn_of_loss(error);
  return error == 0;
}

int FileWriter::replace_stats(std::string_view table) noexcept try {
  const std::string_view names = live_.name_entries();
  blocks_.clear();
  append_block(blocks_, BlockKind::kJournal, {}, std::string(names) + live_.mark_entries());
  append_block(blocks_, BlockKind::kStats, bytes_of(++stats_serial_), table);
  const std::lock_guard lock(rewrite_mutex_);
  if (const int error = check_file(); error != 0) return error;
  // The previous table must stay intact until the new one is whole. So the new one goes before it if it fits there, and
  // otherwise after it.
  const bool fits_in_front = opening_.size() + blocks_.size() <= stats_offset_;
  const uint64_t size = size_.load(std::memory_order_relaxed);
  const uint64_t offset = fits_in_front ? opening_.size() : size;
  int error = fits_in_front ? 0 : admit(offset);
  if (error == 0 && !file_.write_at(offset, blocks_)) error = errno;
  if (error != 0) {
    file_.truncate(size);
    return error;
  }
  stats_offset_ = offset;
  names_written_ = names.size();
  size_.store(offset + blocks_.size(), std::memory_order_release);
  file_.truncate(offset + blocks_.size());
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

void FileWriter::mend_live_file() noexcept try {
  if (live_.is_intact(live_.generation())) return;
  check_health();
  live_.rebuild(check_file() == 0);
  warn_of_loss(kLiveFileDamaged);
} catch (const std::exception&) {  // Out of memory. The next turn tries again.
}

void FileWriter::check_health() noexcept {
  // Nobody could read what is written to a deleted file, and it would fill the disk unseen.
  if (file_lost_ == 0 && file_.is_still_ours() && file_.is_deleted()) warn_of_loss(file_lost_ = kDeleted);
  check_file();
  if (live_.losses().pool_empty != 0) warn_of_loss(kPoolWasEmpty);
  // Reaching the recording's own max_size is final. After any other failure, writes are tried again.
  if (failure_ != kOverCap) failure_ = 0;
}

void FileWriter::trim_buffers() {
  entries_.shrink_to_fit();
  std::string().swap(blocks_);
}

void FileWriter::warn_of_loss(int error) noexcept try {
  if (std::ranges::find(causes_told_, error) != causes_told_.end()) return;
  causes_told_.push_back(error);
  const std::string cause = describe_loss(error, budget_.min_free());
  if (const char* key = metadata_key_for(error)) live_.add_name_entry({make_metadata_entry(key, cause)});
  // The job's output gets one warning, and a second only if the whole recording is lost.
  const bool is_total = error == kDeleted || error == kOverwritten;
  if (is_total && on_lost_) on_lost_(path_);
  if (causes_told_.size() > 1 && !is_total) return;
  // Otherwise each epoch's DataLoader workers would repeat the warning. Reading the file still gives it.
  if (live_.is_childs() && (is_size_limit(error) || error == kUnderMinFree)) return;
  warn(fmt::format("{}: {}; the job goes on{}", path_, cause,
                   is_total ? "" : ", and `opscope info` counts the dropped spans"));
} catch (const std::exception&) {  // There was no memory for the warning.
}

// Names that could not be written are not needed, because their records were dropped too. But the metadata entries
// among them say what happened to the run, so those are written if they fit.
void FileWriter::write_unwritten_metadata() {
  std::string metadata;
  for_each_entry(live_.name_entries().substr(names_written_), [&](EntryKind kind, std::string_view body) {
    const std::string entry = kind == EntryKind::kMetadata ? make_entry(kind, body) : "";
    if (size() + metadata.size() + entry.size() + kRoomForClosing <= std::max(budget_.cap(), kChunkSize))
      metadata += entry;
  });
  if (metadata.empty()) return;
  blocks_.clear();
  append_block(blocks_, BlockKind::kJournal, {}, metadata);
  write_blocks();
}

void FileWriter::keep_live_file(StopEntry stop, Ending ending) {
  live_.add_marks(make_clock_entry() + make_entry(EntryKind::kStop, bytes_of(stop)), false);
  if (!ending.is_known()) {
    ending = {(stop.flags & kAtExit) != 0 ? EndingKind::kExit : EndingKind::kStopped,
              (stop.flags & kFailed) != 0 ? 1U : 0U};
  }
  live_.set_ending(ending);
}

void FileWriter::finish(StopEntry stop, Ending ending) noexcept try {
  stop.chunks = chunks_written_;
  stop.spans = spans_written_;
  if (!live_file_kept_) keep_latest_entries(0);  // Counts any that were never written.
  store_lost_steps();
  if (live_file_kept_) return keep_live_file(stop, ending);
  mend_live_file();
  check_health();
  write_unwritten_metadata();
  blocks_.clear();
  append_block(blocks_, BlockKind::kJournal, {},
               make_clock_entry() + make_entry(EntryKind::kLosses, bytes_of(live_.losses())) +
                   (ending.is_known() ? make_entry(EntryKind::kEnding, bytes_of(ending)) : "") +
                   make_entry(EntryKind::kStop, bytes_of(stop)));
  int error = write_blocks();
  if (error == EBADF) live_.keep();  // It has the only count of what was lost.
  if (error > 0 && error != EBADF) {
    live_.remove(true);
    error = write_blocks();  // On a full disk, the live file's space is now free.
  }
  if (error > 0) warn_of_loss(error);
  live_.remove();
} catch (const std::exception&) {  // Out of memory. The recording reads as incomplete.
}

bool FileWriter::copy(uint64_t tail, uint64_t since, const std::function<void(std::string_view)>& write) const {
  const std::lock_guard lock(rewrite_mutex_);
  if (!file_.is_still_ours()) throw Failure("{}: the job closed its descriptor; start the profiler after that", path_);
  write(opening_);
  const uint64_t size = size_.load(std::memory_order_acquire);
  if (!holds_what_was_written()) return false;
  uint64_t from = std::clamp<uint64_t>(since, opening_.size(), size);
  if (size - from > tail) {
    const auto block = find_block(file_, size - tail, size);
    from = block ? block->offset : size;
  }
  std::string piece;
  for (uint64_t at = from; at < size; at += piece.size()) {
    piece.resize(std::min<uint64_t>(size - at, 256 << 10));
    if (!file_.read_at(at, piece.data(), piece.size())) {
      if (errno == ENODATA) return false;  // It was truncated just now.
      throw Failure("{}: cannot read it: {}", path_, describe_errno(errno));
    }
    write(piece);
  }
  return from == opening_.size();
}

}  // namespace opscope::recording
