#include "recording/absorb.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>

#include "recording/block.hpp"
#include "recording/chunk_codec.hpp"
#include "recording/file_state.hpp"
#include "recording/live_file.hpp"
#include "recording/side_file.hpp"

namespace opscope::recording {
namespace {

// A block that the writer had not finished is no loss: its chunk is still in the side file.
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

}  // namespace

bool absorb_side_file(const File& file, const std::string& path) noexcept try {
  FileHeader header{};
  // Without locks there is no telling that the writer is dead.
  if (!file.read_at(0, &header, sizeof header) || header.version != kFormatVersion || !has_locks(file)) return false;
  auto side = read_side_file(path, header.id);
  if (!side || side->cut_short) return false;
  if (!read_stop(file)) {
    std::string blocks;
    ChunkEncoder encoder;
    for (auto& chunk : side->chunks) encoder.append_block(blocks, *std::exchange(chunk, nullptr));
    append_block(blocks, BlockKind::kJournal, {}, side->journal);

    const uint64_t end = end_of_last_block(file);
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end + blocks.size() > limit.rlim_cur) return false;
    const bool written = file.write_at(end, blocks);
    if (!file.truncate(written ? end + blocks.size() : end) || !written) return false;
  }
  remove_side_file(live_path_of(path));
  return true;
} catch (const std::exception&) {
  return false;
}

bool absorb_side_file(const std::string& path) noexcept {
  const File file(path, O_RDWR | O_NONBLOCK);
  if (!is_recording(file) || !lock_for_writing(file)) return false;
  const bool absorbed = absorb_side_file(file, path);
  unlock(file);
  return absorbed;
}

void absorb_family(const std::string& folder, uint64_t family) noexcept try {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".live") continue;
    if (const auto header = read_live_header(entry.path()); header && header->family == family) {
      absorb_side_file(std::filesystem::path(entry.path()).replace_extension());
    }
  }
} catch (const std::exception&) {  // The side files stay, and are read as they are.
}

}  // namespace opscope::recording
