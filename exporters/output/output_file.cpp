#include "exporters/output/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "base/failure.hpp"

namespace opscope::exporters {
namespace {

namespace fs = std::filesystem;

void end_gzip(z_stream* stream) {
  deflateEnd(stream);
  delete stream;
}

std::string proc_path_of(const File& file) { return fmt::format("/proc/self/fd/{}", file.descriptor()); }

}  // namespace

OutputFile::OutputFile(std::string path, bool gzip) : path_(std::move(path)), gzip_(nullptr, end_gzip) {
  if (gzip) {
    constexpr int kGzipWindow = 15 + 16;
    gzip_.reset(new z_stream{});
    if (deflateInit2(gzip_.get(), Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
    compressed_.resize(256 << 10);
  }
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (path_ == "-" || path_ == "/dev/stdout") {
    file_ = File::duplicate(STDOUT_FILENO);
  } else if (fs::exists(status) && !fs::is_regular_file(status)) {
    file_ = File(path_, O_WRONLY);
  } else {
    open_beside_target();
  }
  if (!file_) fail();
}

OutputFile::OutputFile(File file, std::string name)
    : path_(std::move(name)), file_(std::move(file)), gzip_(nullptr, end_gzip) {}

void OutputFile::open_beside_target() {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path_, error), error);
  if (error) {
    errno = error.value();
    fail();
  }
  target_ = target.string();
  temporary_ = (target.parent_path() / fmt::format(".opscope-{}-{:x}.tmp", getpid(), std::random_device()())).string();
  // Prefer an unnamed file (O_TMPFILE), which leaves nothing behind even if the process is killed.
  file_ = File(target.parent_path().string(), O_WRONLY | O_TMPFILE);
  nameless_ = file_ && file_.is_at(proc_path_of(file_));
  if (!nameless_) file_ = File(temporary_, O_WRONLY | O_CREAT | O_EXCL);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::fail() const {
  const int error = errno;
  throw Failure("{}: cannot write it: {}; {}", path_, describe_errno(error),
                error == ENOSPC || error == EDQUOT ? "free some space, or choose another disk"
                                                   : "choose a file in a folder that you can write to");
}

void OutputFile::write(std::string_view bytes) {
  if (gzip_) {
    deflate(bytes, Z_NO_FLUSH);
  } else if (!file_.write(bytes)) {
    fail();
  }
}

void OutputFile::deflate(std::string_view bytes, int flush) {
  gzip_->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  gzip_->avail_in = static_cast<uInt>(bytes.size());
  do {
    gzip_->next_out = reinterpret_cast<Bytef*>(compressed_.data());
    gzip_->avail_out = static_cast<uInt>(compressed_.size());
    ::deflate(gzip_.get(), flush);
    if (!file_.write({compressed_.data(), compressed_.size() - gzip_->avail_out})) fail();
  } while (gzip_->avail_out == 0);
}

void OutputFile::commit() {
  if (gzip_) deflate({}, Z_FINISH);
  if (nameless_ &&
      linkat(AT_FDCWD, proc_path_of(file_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail();
  }
  if (!file_.close() || (!target_.empty() && rename(temporary_.c_str(), target_.c_str()) != 0)) fail();
  temporary_.clear();
}

}  // namespace opscope::exporters
