#include "base/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace opscope {
namespace {

std::pair<uint64_t, uint64_t> identity_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return {status.st_dev, status.st_ino};
}

template <typename Move>
bool move_all(size_t size, Move move) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = move(done);
    if (moved > 0) {
      done += static_cast<size_t>(moved);
    } else if (moved == 0) {
      errno = ENODATA;
      return false;
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

File::File(const std::string& path, int flags, unsigned mode)
    : File(adopt(::open(path.c_str(), flags | O_CLOEXEC, mode))) {}

File File::adopt(int descriptor) {
  File file;
  if (descriptor < 0) return file;
  file.descriptor_ = descriptor;
  file.identity_ = identity_of(descriptor);
  // Never keep descriptor 0, 1 or 2: a job that has closed its stdout would then print into our file.
  return descriptor <= STDERR_FILENO ? duplicate(descriptor) : std::move(file);
}

File File::duplicate(int descriptor) { return adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)); }

bool File::is_still_ours() const { return descriptor_ >= 0 && identity_of(descriptor_) == identity_; }

uint64_t File::size() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

bool File::is_regular() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);
}

bool File::is_deleted() const {
  struct stat status {};
  return fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
}

bool File::is_at(const std::string& path) const {
  struct stat named {};
  return descriptor_ >= 0 && stat(path.c_str(), &named) == 0 &&
         identity_ == decltype(identity_){named.st_dev, named.st_ino};
}

bool File::read_at(uint64_t offset, void* bytes, size_t size) const {
  return move_all(size, [&](size_t done) {
    return pread(descriptor_, static_cast<char*>(bytes) + done, size - done, static_cast<off_t>(offset + done));
  });
}

bool File::write_at(uint64_t offset, std::string_view bytes) const {
  if (const int error = !is_still_ours() ? EBADF : (may_grow_to(offset + bytes.size()) ? 0 : EFBIG); error != 0) {
    errno = error;
    return false;
  }
  return move_all(bytes.size(), [&](size_t done) {
    return pwrite(descriptor_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
  });
}

bool File::write(std::string_view bytes) const {
  return move_all(bytes.size(),
                  [&](size_t done) { return ::write(descriptor_, bytes.data() + done, bytes.size() - done); });
}

bool File::truncate(uint64_t size) const {
  return is_still_ours() && ftruncate(descriptor_, static_cast<off_t>(size)) == 0;
}

bool File::close() {
  const bool ours = is_still_ours();
  const int descriptor = std::exchange(descriptor_, -1);
  return !ours || ::close(descriptor) == 0;
}

bool may_grow_to(uint64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

std::string read_small_file(const std::string& path) {
  const File file(path, O_RDONLY);
  std::string contents;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; file && (size = read(file.descriptor(), buffer.data(), buffer.size())) > 0;) {
    contents.append(buffer.data(), static_cast<size_t>(size));
  }
  return contents;
}

}  // namespace opscope
