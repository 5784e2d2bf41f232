#include "recording/read/file_state.hpp"

#include <fcntl.h>

#include <cerrno>

#include "recording/format/block.hpp"
#include "recording/format/journal.hpp"

namespace opscope::recording {
namespace {

constexpr uint64_t kMaxClosingBlockBytes = 1024;

// These locks belong to the open file, not to the process. So a reader can test for one without taking it, and closing
// another descriptor of the same file does not drop it.
struct flock whole_file(short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  return lock;
}

template <typename Entry>
std::optional<Entry> read_closing_entry(const File& file, EntryKind wanted) {
  const uint64_t size = file.size();
  std::optional<Entry> entry;
  std::string payload;
  for (uint64_t offset = size - std::min(size, kMaxClosingBlockBytes);
       const auto block = find_block(file, offset, size);) {
    offset = block->end();
    if (block->header.kind != BlockKind::kJournal || !read_payload(file, *block, payload)) continue;
    for_each_entry(payload, [&](EntryKind kind, std::string_view body) {
      if (kind == wanted) entry = read_struct<Entry>(body);
    });
  }
  return entry;
}

}  // namespace

bool is_recording(const File& file) {
  Magic magic{};
  return file.read_at(0, &magic, sizeof magic) && magic == kFileMagic;
}

uint64_t id_of(const File& file) {
  FileHeader header{};
  return file.read_at(0, &header, sizeof header) && header.magic == kFileMagic ? header.id : 0;
}

int writer_of(const File& file) {
  FileHeader header{};
  return file.read_at(0, &header, sizeof header) && header.magic == kFileMagic ? static_cast<int>(header.pid) : 0;
}

std::string opening_metadata(const File& file, std::string_view key) {
  const auto block = is_recording(file) ? read_block(file, sizeof(FileHeader), file.size()) : std::nullopt;
  std::string payload;
  std::string value;
  if (!block || !read_payload(file, *block, payload)) return value;
  for_each_entry(payload, [&](EntryKind kind, std::string_view body) {
    if (kind == EntryKind::kMetadata && body.size() > key.size() && body.substr(0, body.find('\0')) == key)
      value = body.substr(key.size() + 1);
  });
  return value;
}

std::optional<StopEntry> read_stop(const File& file) { return read_closing_entry<StopEntry>(file, EntryKind::kStop); }

Ending read_ending(const File& file) { return read_closing_entry<Ending>(file, EntryKind::kEnding).value_or(Ending{}); }

bool is_being_written(const File& file) {
  struct flock lock = whole_file(F_RDLCK);
  return fcntl(file.descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool lock_for_writing(const File& file) {
  struct flock lock = whole_file(F_WRLCK);
  // Any other error means a file system without locks, where there is nothing better to do than go on.
  return fcntl(file.descriptor(), F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

void unlock(const File& file) {
  struct flock lock = whole_file(F_UNLCK);
  if (file.is_still_ours()) fcntl(file.descriptor(), F_OFD_SETLK, &lock);
}

}  // namespace opscope::recording
