#include "recording/live/live_mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <vector>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "recording/live/bus_errors.hpp"
#include "recording/store/disk.hpp"

namespace opscope::recording {
namespace {

constexpr std::string_view kLocalFilePrefix = "opscope-side-";
constexpr size_t kBackingStep = 64 << 10;

size_t page_size() { return static_cast<size_t>(getpagesize()); }
size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

LiveMapping::LiveMapping(std::string path, uint64_t id, Layout layout, bool beside, const DiskBudget& budget)
    : path_(std::move(path)), id_(id), layout_(layout), beside_(beside), budget_(budget) {
  const size_t size = round_up(layout_.size, page_size()) + page_size();
  void* addresses = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (addresses == MAP_FAILED) {
    throw Failure("{}: cannot allocate a buffer of {} MiB: {}; choose a smaller buffer", path_, size >> 20,
                  describe_errno(errno));
  }
  memory_ = {static_cast<char*>(addresses), size};
  try {
    map_or_warn();
  } catch (...) {
    remove();
    throw;
  }
  canary() = ~id_;
}

// The canary detects truncation. It is in a private copy of the file's last page, and the kernel discards even a
// private copy when the file is truncated.
uint64_t& LiveMapping::canary() const {
  return *reinterpret_cast<uint64_t*>(memory_.data() + memory_.size() - page_size());
}

bool LiveMapping::is_intact() const noexcept {
  return std::atomic_ref(canary()).load(std::memory_order_acquire) == ~id_;
}

void LiveMapping::renew(bool with_file) {
  bus_errors::note_damage();
  map_plain_memory();
  if (with_file) {
    delete_file();
    map_or_warn();
  } else {
    file_.close();
  }
  std::atomic_ref(canary()).store(~id_, std::memory_order_release);
}

void LiveMapping::map_or_warn() {
  if (const int error = map_somewhere(); error != 0) {
    map_plain_memory();
    warn(fmt::format(
        "{}: cannot create the live file: {}; buffering in memory, so a crash would lose the latest records", path_,
        describe_errno(error)));
  }
  madvise(memory_.data(), memory_.size(), MADV_DONTFORK);
  madvise(memory_.data(), memory_.size(), MADV_DONTDUMP);
}

void LiveMapping::map_plain_memory() {
  if (mmap(memory_.data(), memory_.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
      MAP_FAILED) {
    throw Failure("{}: cannot allocate a buffer of {} MiB: {}; choose a smaller buffer", path_, memory_.size() >> 20,
                  describe_errno(errno));
  }
  backed_ = layout_.sparse_size;
  bytes_beside_.store(0, std::memory_order_relaxed);
}

// Tries the recording's folder and then the local temporary folders, or only OPSCOPE_LIVE_DIR if that is set. Returns 0
// or an errno.
int LiveMapping::map_somewhere() {
  if (!may_grow_to(layout_.size)) return EFBIG;
  const std::string variable = environment_variable("OPSCOPE_LIVE_DIR");
  const bool asked = !variable.empty();
  const size_t needed = layout_.size - layout_.sparse_size;
  int error = ENOSPC;
  if (!asked && beside_ && needed <= budget_.spare() && (error = map_file(path_, true)) == 0) return 0;
  for (const std::string& folder : asked ? std::vector<std::string>{std::filesystem::absolute(variable)}
                                         : std::vector<std::string>{"/var/tmp", "/tmp", "/dev/shm"}) {
    if (!asked && (is_on_network(folder) || !budget_.may_borrow(folder, needed))) continue;
    error = map_file(fmt::format("{}/{}{:016x}", folder, kLocalFilePrefix, id_), false);
    if (error != 0) continue;
    if (symlink(file_path_.c_str(), path_.c_str()) == 0) return 0;
    error = errno;
    delete_file();
    break;
  }
  return error;
}

// Reserves disk space, so that a later store to the mapping cannot fail on a full disk. Returns 0 or an errno.
int LiveMapping::reserve(size_t offset, size_t size) const noexcept {
  int error = EINTR;
  while (error == EINTR)
    error = posix_fallocate(file_.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(size));
  return error;
}

int LiveMapping::map_file(const std::string& path, bool is_beside) {
  file_ = File(path, O_RDWR | O_CREAT | O_EXCL, is_beside ? 0666 : 0600);
  if (!file_) return errno;
  file_path_ = path;
  const size_t after_sparse = layout_.sparse_from + layout_.sparse_size;
  int error = reserve(0, layout_.sparse_from);
  if (error == 0) error = reserve(after_sparse, layout_.size - after_sparse);
  const auto map = [&](size_t at, size_t size, int sharing, size_t offset) {
    if (error == 0 && mmap(memory_.data() + at, size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file_.descriptor(),
                           static_cast<off_t>(offset)) == MAP_FAILED) {
      error = errno;
    }
  };
  if (error == 0) bus_errors::watch({memory_, file_.descriptor(), layout_.size, &canary(), ~id_});
  const size_t mapped = memory_.size() - page_size();
  map(0, mapped, MAP_SHARED, 0);
  map(mapped, page_size(), MAP_PRIVATE, mapped - page_size());
  if (error != 0) {
    delete_file();
    return error;
  }
  madvise(memory_.data(), memory_.size(), MADV_RANDOM);  // Read-ahead would make a store wait for megabytes of zeros.
  backed_ = 0;
  bytes_beside_.store(is_beside ? layout_.size - layout_.sparse_size : 0, std::memory_order_relaxed);
  return 0;
}

bool LiveMapping::reserve_sparse(size_t size) noexcept {
  if (std::min(size, layout_.sparse_size) <= backed_) return true;
  const size_t more = std::min(round_up(size, kBackingStep), layout_.sparse_size) - backed_;
  if (!file_.is_still_ours() || reserve(layout_.sparse_from + backed_, more) != 0) return false;
  backed_ += more;
  if (bytes_beside() != 0) bytes_beside_.fetch_add(more, std::memory_order_relaxed);
  return true;
}

void LiveMapping::delete_file() noexcept {
  if (file_.is_at(path_)) unlink(path_.c_str());
  if (file_.is_at(file_path_)) unlink(file_path_.c_str());
  file_.close();
}

void LiveMapping::remove(bool space_is_needed) noexcept {
  if (memory_.empty()) return;
  bus_errors::forget();
  munmap(memory_.data(), memory_.size());
  memory_ = {};
  if (!kept_) {
    if (space_is_needed && file_.is_at(path_)) file_.truncate(0);
    delete_file();
  }
  file_.close();
}

void remove_live_file(const std::string& path) noexcept {
  std::array<char, PATH_MAX> target{};
  if (readlink(path.c_str(), target.data(), target.size() - 1) > 0) {
    const std::string_view local = target.data();
    if (local.starts_with('/') && local.substr(local.rfind('/') + 1).starts_with(kLocalFilePrefix))
      unlink(target.data());
  }
  unlink(path.c_str());
}

}  // namespace opscope::recording
