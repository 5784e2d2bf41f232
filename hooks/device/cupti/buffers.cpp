#include "hooks/device/cupti/buffers.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "hooks/tracks.hpp"

namespace opscope::hooks::cupti {
namespace {

constexpr size_t kMinBufferBytes = 32 << 10;
constexpr size_t kMaxBufferBytes = 1 << 20;
constexpr size_t kMaxHeldBytes = 32 << 20;

size_t buffer_size_near(size_t bytes) {
  return std::clamp(bytes / kMinBufferBytes * kMinBufferBytes, kMinBufferBytes, kMaxBufferBytes);
}

Buffers*& the_buffers() {
  static auto* buffers = new Buffers;
  return buffers;
}

}  // namespace

Buffers& Buffers::instance() { return *the_buffers(); }

// CUPTI goes on tracing in the child, where nobody collects its buffers.
void Buffers::replace_in_child() {
  auto* fresh = new Buffers;
  fresh->may_refuse_ = instance().may_refuse_;
  the_buffers() = fresh;
}

void Buffers::request(uint8_t** buffer, size_t* size, size_t* max_records) {
  *max_records = 0;
  try {
    std::tie(*buffer, *size) = instance().lend();
  } catch (const std::bad_alloc&) {
    *buffer = nullptr;
    *size = 0;
  }
}

std::pair<uint8_t*, size_t> Buffers::lend() {
  const std::lock_guard lock(mutex_);
  // If this version of CUPTI cannot be refused a buffer, it gets a spare, which is discarded as soon as it comes back.
  // One shared scratch buffer would not work, because CUPTI fills several buffers at once and keeps pointers in them.
  const bool is_full = held_bytes_ + kMinBufferBytes > kMaxHeldBytes;
  if (is_full && may_refuse_) return {nullptr, 0};
  const bool is_spare = !is_open_ || is_full;
  // Each of the job's threads may hold a buffer, so buffers get smaller as the remaining room does.
  const size_t size =
      is_spare ? kMinBufferBytes : std::min(size_, buffer_size_near((kMaxHeldBytes - held_bytes_) / 32));
  Buffer buffer{std::unique_ptr<uint64_t[]>(new uint64_t[size / 8]), size, 0, next_number_++, is_spare};
  auto* bytes = reinterpret_cast<uint8_t*>(buffer.words.get());
  out_[bytes] = std::move(buffer);
  held_bytes_ += size;
  return {bytes, size};
}

void Buffers::complete(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/, size_t used) try {
  Buffers& self = instance();
  std::unique_lock lock(self.mutex_);
  const Buffer unread = self.take_back(buffer, used);
  if (!self.is_open_) return;
  const auto library = self.library_;
  lock.unlock();
  uint64_t records = 0;
  unread.for_each_record(*library, [&](Kind /*kind*/, const void* /*record*/) { ++records; });
  if (records > 0) tracks::count_lost(records);
} catch (const std::bad_alloc&) {
  tracks::count_lost(1);
}

// Queues a returned buffer for reading, or returns it to the caller if it is to be discarded. An unknown buffer belongs
// to the previous client of CUPTI, and is ignored.
Buffer Buffers::take_back(const uint8_t* bytes, size_t used) {
  auto node = out_.extract(bytes);
  if (node.empty()) return {};
  Buffer& buffer = node.mapped();
  buffer.used = std::min(used, buffer.size);
  if (is_open_ && !buffer.is_spare && buffer.number >= first_number_) {
    returned_.push_back(std::move(buffer));
    return {};
  }
  held_bytes_ -= buffer.size;
  return std::move(buffer);
}

void Buffers::open(const Library& library) {
  const std::lock_guard lock(mutex_);
  library_ = std::make_shared<const Library>(library);
  may_refuse_ = library.survives_refusal();
  is_open_ = true;
  size_ = kMinBufferBytes;
  first_number_ = next_number_;
}

void Buffers::close() {
  const std::lock_guard lock(mutex_);
  is_open_ = false;
  for (const Buffer& buffer : returned_) held_bytes_ -= buffer.size;
  returned_.clear();
}

std::vector<Buffer> Buffers::take_returned() {
  const std::lock_guard lock(mutex_);
  for (const Buffer& buffer : returned_) held_bytes_ -= buffer.size;
  return std::exchange(returned_, {});
}

void Buffers::set_size(size_t bytes) {
  const std::lock_guard lock(mutex_);
  size_ = buffer_size_near(bytes);
}

uint64_t Buffers::lent() {
  const std::lock_guard lock(mutex_);
  return next_number_ - first_number_;
}

bool Buffers::are_back(uint64_t count) {
  const std::lock_guard lock(mutex_);
  return std::ranges::none_of(out_, [&](const auto& entry) {
    return entry.second.number >= first_number_ && entry.second.number - first_number_ < count;
  });
}

}  // namespace opscope::hooks::cupti
