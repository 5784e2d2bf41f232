#include "recording/live_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "recording/failure.hpp"

namespace opscope::recording {

LiveFile::LiveFile(std::string path, const FileHeader& recording, size_t chunk_count)
    : path_(std::move(path)), size_(kLiveHeaderSize + kLiveNamesSize + chunk_count * kChunkSize) {
  if (const int error = map_file(); error != 0) {
    remove();
    void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      throw Failure("{}: no room for a buffer of {} MiB: {}; choose a smaller buffer", path_, size_ >> 20,
                    describe_errno(errno));
    }
    memory_ = static_cast<char*>(memory);
    warn(fmt::format("{}: {}; buffering in memory, so a crash would lose the latest records", path_,
                     describe_errno(error)));
  }
  madvise(memory_, size_, MADV_DONTFORK);
  madvise(memory_, size_, MADV_DONTDUMP);
  header() = {{kLiveMagic, recording.version, recording.pid, recording.id}, kLiveNamesSize, 0, chunk_count, {}};
}

LiveFile::~LiveFile() { remove(); }

int LiveFile::map_file() {
  // Growing a file past this limit raises a signal that would end the job.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ > limit.rlim_cur) return EFBIG;

  file_ = File(path_, O_RDWR | O_CREAT | O_EXCL);
  if (!file_) return errno;
  // With its space reserved, a store to the mapping cannot meet a full disk and raise SIGBUS.
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(file_.descriptor(), 0, static_cast<off_t>(size_));
  if (error != 0) return error;
  void* memory = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.descriptor(), 0);
  if (memory == MAP_FAILED) return errno;
  memory_ = static_cast<char*>(memory);
  madvise(memory_, size_, MADV_RANDOM);  // Read-ahead would make the first store wait for megabytes of zeros.
  return 0;
}

Losses LiveFile::losses() const noexcept {
  Losses& losses = header().losses;
  return {read_published(losses.pool_empty), read_published(losses.write_failed), read_published(losses.max_size),
          read_published(losses.too_deep)};
}

void LiveFile::remove() noexcept {
  if (memory_ != nullptr) munmap(std::exchange(memory_, nullptr), size_);
  if (file_.is_at(path_)) unlink(path_.c_str());
  file_.close();
}

}  // namespace opscope::recording
