#include "hooks/sampler/kernel_file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/text.hpp"

namespace opscope::hooks::sampler {
namespace {

constinit thread_local bool has_own_descriptors = false;

}  // namespace

void use_own_descriptors(int kept) noexcept {
  constexpr long kCloseRange = 436;  // Older headers lack these two.
  constexpr long kUnshare = 2;
  has_own_descriptors = syscall(kCloseRange, long{kept} + 1, long{~0U}, kUnshare) == 0;
  if (has_own_descriptors && kept > 0) syscall(kCloseRange, 0L, long{kept} - 1, 0L);
}

bool KernelFile::open() noexcept {
  if (descriptor_ < 0) descriptor_ = syscall(SYS_openat, long{AT_FDCWD}, path_.c_str(), long{O_RDONLY | O_CLOEXEC});
  return descriptor_ >= 0;
}

void KernelFile::close() noexcept {
  if (descriptor_ >= 0) syscall(SYS_close, std::exchange(descriptor_, -1));
}

void KernelFile::release() noexcept {
  if (!has_own_descriptors) close();
}

std::string_view KernelFile::read() noexcept {
  static thread_local std::string text;
  constexpr size_t kMaxSize = 4095;
  text.resize(kMaxSize + 1);
  const long size = open() ? std::max(0L, syscall(SYS_pread64, descriptor_, text.data(), kMaxSize, 0L)) : 0;
  release();
  text[static_cast<size_t>(size)] = '\0';
  return {text.data(), static_cast<size_t>(size)};
}

std::vector<uint32_t> KernelFile::list_numbers() {
  std::vector<uint32_t> numbers;
  if (!open()) return numbers;
  syscall(SYS_lseek, descriptor_, 0L, long{SEEK_SET});
  alignas(dirent64) std::array<char, 8192> entries;
  for (long size = 0; (size = syscall(SYS_getdents64, descriptor_, entries.data(), entries.size())) > 0;) {
    for (const char* at = entries.data(); at < entries.data() + size;) {
      if (const auto number = parse_number<uint32_t>(at + offsetof(dirent64, d_name))) numbers.push_back(*number);
      uint16_t length = 0;
      std::memcpy(&length, at + offsetof(dirent64, d_reclen), sizeof length);
      at += length;
    }
  }
  release();
  return numbers;
}

uint64_t KernelFile::count_folders() noexcept {
  struct stat status {};
  const bool is_known = open() && syscall(SYS_fstat, descriptor_, &status) == 0 && status.st_nlink >= 2;
  release();
  return is_known ? status.st_nlink - 2 : 0;
}

std::array<uint64_t, 8> numbers_in(std::string_view text) noexcept {
  std::array<uint64_t, 8> numbers{};
  const size_t first = text.find_first_of("0123456789");
  if (first == std::string_view::npos) return numbers;
  char* at = const_cast<char*>(&text[first]);
  for (uint64_t& number : numbers) number = std::strtoull(at, &at, 0);
  return numbers;
}

uint64_t number_after(std::string_view text, std::string_view key) noexcept {
  const size_t at = text.find(key);
  return at == std::string_view::npos ? 0 : numbers_in(text.substr(at))[0];
}

}  // namespace opscope::hooks::sampler
