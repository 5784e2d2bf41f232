#include "importers/files/input.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <locale>

#include "base/failure.hpp"
#include "importers/files/decompressor.hpp"
#include "importers/limits.hpp"

namespace opscope::importers {
namespace {

// Small enough that the bytes of one read are still in the CPU cache when they are scanned.
constexpr size_t kReadBytes = 128 << 10;

// iconv would need glibc's gconv modules, which slim containers leave out. The base class's destructor is protected.
struct Utf16ToUtf8 : std::codecvt<char16_t, char8_t, std::mbstate_t> {};

}  // namespace

struct Input::Compressed {
  std::unique_ptr<Decompressor> decompressor;
  std::array<char, 32 << 10> buffer{};
  std::span<char> unread{};
  uint64_t decompressed_bytes = 0;
  bool between_frames = false;
};

Input::Input(const std::string& path, trace::Progress progress)
    : path_(path), progress_(std::move(progress)), file_(path, O_RDONLY | O_NONBLOCK) {
  if (!file_) throw Failure("{}: cannot open: {}", path, describe_errno(errno));
  size_bytes_ = file_.size();
  std::string magic(std::min<uint64_t>(size_bytes_, Decompressor::kMagicBytes), '\0');
  if (auto found = file_.read_at(0, magic.data(), magic.size()) ? Decompressor::for_magic(magic) : nullptr) {
    compressed_ = std::make_unique<Compressed>();
    compressed_->decompressor = std::move(found);
  }
  take_byte_order_mark();
}

Input::~Input() = default;

void Input::take_byte_order_mark() {
  require(3);
  if (window().starts_with("\xef\xbb\xbf")) {
    consume(3);
  } else if (window().starts_with("\xff\xfe") || window().starts_with("\xfe\xff")) {
    const std::endian order = window().front() == '\xff' ? std::endian::little : std::endian::big;
    encoding_ = order == std::endian::native ? Encoding::kUtf16 : Encoding::kSwappedUtf16;
    undecoded_ = window().substr(2);
    end_ = 0;
    ended_ = false;
    refill(1);
  }
}

void Input::refuse_large_item() const {
  throw Failure("{}: the item at byte {} is larger than the limit of {} MiB; the file is damaged or not a trace", path_,
                position(), kMaxItemBytes >> 20);
}

bool Input::widen() {
  const size_t size = window().size();
  if (size >= kMaxItemBytes) refuse_large_item();
  require(std::min(2 * size + 1, kMaxItemBytes));
  return window().size() > size;
}

bool Input::refill(size_t size) {
  if (ended_) return false;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  dropped_ += begin_;
  end_ -= std::exchange(begin_, 0);
  buffer_.resize(std::max(buffer_.size(), size + kReadBytes + kPaddingBytes));
  while (end_ < size && !ended_) {
    char* const free = buffer_.data() + end_;
    const size_t read =
        encoding_ == Encoding::kBytes ? read_decompressed(free, kReadBytes) : read_utf16(free, kReadBytes);
    end_ += read;
    ended_ = read == 0;
  }
  std::memset(buffer_.data() + end_, 0, kPaddingBytes);
  return end_ >= size;
}

size_t Input::read_file(char* bytes, size_t size) {
  size = std::min<uint64_t>(size, size_bytes_ - file_offset_);
  if (size == 0) return 0;
  if (!file_.read_at(file_offset_, bytes, size)) throw Failure("{}: cannot read: {}", path_, describe_errno(errno));
  file_offset_ += size;
  if (progress_) progress_(static_cast<double>(file_offset_) / static_cast<double>(size_bytes_));
  return size;
}

size_t Input::read_decompressed(char* bytes, size_t size) {
  if (!compressed_) return read_file(bytes, size);
  auto& [decompressor, buffer, unread, decompressed_bytes, between_frames] = *compressed_;
  std::span<char> room(bytes, size);
  while (!room.empty() && damage_.empty()) {
    if (unread.empty()) unread = {buffer.data(), read_file(buffer.data(), buffer.size())};
    const bool is_last = unread.empty();
    if (between_frames) {
      // Zeros after a frame are padding, as from a tape or a block device.
      unread = {std::find_if(unread.begin(), unread.end(), [](char byte) { return byte != 0; }), unread.end()};
      if (is_last) break;
      if (unread.empty()) continue;
    }
    const size_t room_before = room.size();
    const Decompressor::Step step = decompressor->step(unread, room);
    between_frames = step.ends_frame;
    if (!step.error.empty()) {
      damage_ = fmt::format("its {} data is damaged ({})", decompressor->name(), step.error);
    } else if (is_last && !between_frames && room.size() == room_before) {
      damage_ = fmt::format("its {} data is cut short", decompressor->name());
    }
  }
  size -= room.size();
  decompressed_bytes += size;
  if (decompressed_bytes > kInflationExemptBytes + kMaxInflation * (file_offset_ - unread.size())) {
    throw Failure("{}: its decompression ratio is above the limit of {} to 1; if you trust it, run `{} -d` on it first",
                  path_, kMaxInflation, decompressor->name());
  }
  return size;
}

size_t Input::read_utf16(char* bytes, size_t size) {
  const size_t max_input = size / 2;  // Two bytes of UTF-16 become at most three of UTF-8.
  if (undecoded_.size() < max_input) undecoded_.append(bytes, read_decompressed(bytes, max_input));
  std::u16string units(std::min(undecoded_.size(), max_input) / 2, 0);
  if (encoding_ == Encoding::kSwappedUtf16) {
    swab(undecoded_.data(), units.data(), 2 * std::ssize(units));
  } else {
    std::memcpy(units.data(), undecoded_.data(), 2 * units.size());
  }

  const Utf16ToUtf8 converter;
  std::mbstate_t state{};
  const char16_t* from = units.data();
  auto* const start = reinterpret_cast<char8_t*>(bytes);
  char8_t* to = start;
  // The converter stops at a lone surrogate, which becomes U+FFFD. Half a pair at the end waits for the next call.
  while (converter.out(state, from, units.data() + units.size(), from, to, start + size, to) == Utf16ToUtf8::error) {
    to = std::ranges::copy(std::u8string_view(u8"\ufffd"), to).out;
    ++from;
  }
  undecoded_.erase(0, 2 * static_cast<size_t>(from - units.data()));
  return static_cast<size_t>(to - start);
}

}  // namespace opscope::importers
