#include "recording/live/recover.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "recording/format/block.hpp"
#include "recording/format/chunk_codec.hpp"
#include "recording/format/journal.hpp"
#include "recording/live/live_mapping.hpp"
#include "recording/live/live_reader.hpp"
#include "recording/read/file_state.hpp"
#include "recording/store/disk.hpp"

namespace opscope::recording {
namespace {

// Returns the offset at which the last complete block ends. An incomplete block after it can be overwritten, because
// that block's chunk is still in the live file.
uint64_t end_of_last_block(const File& file) {
  const uint64_t size = file.size();
  uint64_t end = sizeof(FileHeader);
  for (uint64_t tail = 64 << 10; end == sizeof(FileHeader); tail *= 4) {
    for (uint64_t at = size - std::min(size, tail); const auto block = find_block(file, at, size);)
      at = end = block->end();
    if (tail >= size) break;
  }
  return end;
}

bool has_locks(const File& file) {
  struct flock probe {};
  return fcntl(file.descriptor(), F_OFD_GETLK, &probe) == 0;
}

// Whether appending `bytes` leaves min_free on the disk. A live file on the same disk always passes: deleting it frees
// more space than its records take.
bool leaves_min_free(const File& file, const std::string& path, uint64_t bytes) {
  const auto space = disk_space(path);
  const uint64_t min_free = parse_number<uint64_t>(opening_metadata(file, kMinFreeKey)).value_or(0);
  return !space || are_on_one_disk(path, live_path_of(path)) || space->free >= min_free + bytes;
}

bool append_blocks(const File& file, std::string_view blocks) {
  const uint64_t end = end_of_last_block(file);
  const bool written = file.write_at(end, blocks);
  return file.truncate(written ? end + blocks.size() : end) && written;
}

// The ending gets a block of its own, so that a reader can find it from the end of the file.
void append_ending(std::string& blocks, Ending ending) {
  append_block(blocks, BlockKind::kJournal, {}, make_entry(EntryKind::kEnding, bytes_of(ending)));
}

// Stores the ending in the live file, so that it is known even if recovery fails. An ending that the process stored
// itself is kept.
void note_in_live_file(const std::string& path, uint64_t id, Ending ending) {
  const auto header = read_live_header(live_path_of(path));
  if (!header || header->file.id != id || header->ending.is_known()) return;
  File(live_path_of(path), O_WRONLY | O_NONBLOCK).write_at(offsetof(LiveHeader, ending), bytes_of(ending));
}

}  // namespace

bool recover_live_file(const File& file, const std::string& path) noexcept try {
  FileHeader header{};
  // On a file system without locks, there is no way to know that the writing process has ended.
  if (!file.read_at(0, &header, sizeof header) || header.version != kFormatVersion || !has_locks(file)) return false;
  auto live = read_live_file(path, header.id);
  if (!live || live->cut_short) return false;
  if (!read_stop(file)) {
    std::string blocks;
    ChunkEncoder encoder;
    for (auto& chunk : live->chunks) encoder.append_block(blocks, *std::exchange(chunk, nullptr));
    append_block(blocks, BlockKind::kJournal, {}, live->journal + entries_of(live->steps));
    if (live->ending.is_known()) append_ending(blocks, live->ending);
    if (!leaves_min_free(file, path, blocks.size()) || !append_blocks(file, blocks)) return false;
  }
  remove_live_file(live_path_of(path));
  return true;
} catch (const std::exception&) {
  return false;
}

bool recover_live_file(const std::string& path) noexcept {
  const File file(path, O_RDWR | O_NONBLOCK);
  if (!is_recording(file) || !lock_for_writing(file)) return false;
  const bool recovered = recover_live_file(file, path);
  unlock(file);
  return recovered;
}

void recover_live_files(const std::string& folder, std::optional<uint64_t> family) noexcept try {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".live") continue;
    if (const auto header = read_live_header(entry.path());
        header && family.value_or(header->family) == header->family) {
      recover_live_file(std::filesystem::path(entry.path()).replace_extension());
    }
  }
} catch (const std::exception&) {  // The live files stay, and are read as they are.
}

Ending ending_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? Ending{EndingKind::kSignal, static_cast<uint32_t>(WTERMSIG(wait_status))}
                                  : Ending{EndingKind::kExit, static_cast<uint32_t>(WEXITSTATUS(wait_status))};
}

void record_ending(const std::string& path, pid_t pid, Ending ending) noexcept try {
  const File file(path, O_RDWR | O_NONBLOCK);
  if (writer_of(file) != pid || !lock_for_writing(file)) return;
  note_in_live_file(path, id_of(file), ending);
  recover_live_file(file, path);
  const auto stop = read_stop(file);
  const bool has_live_file = read_live_header(live_path_of(path)).has_value();
  if (!has_live_file && !read_ending(file).is_known() && (!stop || (stop->flags & kAtExit) != 0)) {
    std::string block;
    append_ending(block, ending);
    file.write_at(file.size(), block);
  }
  unlock(file);
} catch (const std::exception&) {  // Out of memory. The ending stays unknown.
}

}  // namespace opscope::recording
