#include "importers/files/input.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/failure.hpp"
#include "importers/files/decompressor.hpp"
#include "importers/json/unicode.hpp"
#include "importers/limits.hpp"

namespace opscope::importers {
namespace {

// Small enough to be scanned while it is still in the cache.
constexpr size_t kReadBytes = 128 << 10;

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
    encoding_ = window().front() == '\xff' ? Encoding::kUtf16Little : Encoding::kUtf16Big;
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
  // Two bytes become at most three.
  const size_t most = size / 2;
  if (undecoded_.size() < most) undecoded_.append(bytes, read_decompressed(bytes, most));
  const size_t high_byte = encoding_ == Encoding::kUtf16Little ? 1 : 0;
  const auto unit_at = [&](size_t at) {
    return uint32_t{static_cast<uint8_t>(undecoded_[at + high_byte])} << 8 |
           static_cast<uint8_t>(undecoded_[at + 1 - high_byte]);
  };
  std::string text;
  size_t at = 0;
  for (; at + 2 <= undecoded_.size() && at + 4 <= most; at += 2) {
    uint32_t code = unit_at(at);
    if (is_high_surrogate(code) && at + 4 <= undecoded_.size() && is_low_surrogate(unit_at(at + 2))) {
      code = join_surrogates(code, unit_at(at += 2));
    }
    append_code_point(text, code);
  }
  undecoded_.erase(0, at);
  return text.copy(bytes, size);
}

}  // namespace opscope::importers
