#include "analysis/view/blocks.hpp"

#include <utility>

namespace opscope::analysis {
namespace block_codec {
namespace {

constexpr uint64_t kHasCount = 1;
constexpr uint64_t kHasLaunch = 2;
constexpr size_t kMaxBlockBytes = 70;

char* put(char* out, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *out++ = static_cast<char>(number | 0x80);
  *out++ = static_cast<char>(number);
  return out;
}

// The difference of two times, with its sign in the lowest bit.
uint64_t difference(int64_t a, int64_t b) {
  return a >= b ? static_cast<uint64_t>(a - b) << 1 : static_cast<uint64_t>(b - a) << 1 | 1;
}

int64_t plus(int64_t ns, uint64_t difference) {
  const auto base = static_cast<uint64_t>(ns);
  return static_cast<int64_t>((difference & 1) == 0 ? base + (difference >> 1) : base - (difference >> 1));
}

uint64_t take(const char*& in, const char* end) {
  uint64_t number = 0;
  for (int shift = 0; in != end && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(*in++);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

}  // namespace
}  // namespace block_codec

std::string encode_blocks(std::span<const Block> blocks) {
  using namespace block_codec;
  std::vector<char> bytes;
  size_t size = 0;
  int64_t last_ns = 0;
  for (const Block& block : blocks) {
    if (bytes.size() < size + kMaxBlockBytes) bytes.resize(size + kMaxBlockBytes + 4 * blocks.size());
    const uint64_t flags = (block.count != 1 ? kHasCount : 0) | (block.launch_tid != 0 ? kHasLaunch : 0);
    char* out = put(bytes.data() + size, uint64_t{block.depth} << 2 | flags);
    out = put(out, difference(block.end_ns, std::exchange(last_ns, block.end_ns)));
    out = put(put(out, static_cast<uint64_t>(block.length_ns())), block.label);
    if ((flags & kHasCount) != 0) out = put(out, block.count);
    if ((flags & kHasLaunch) != 0) out = put(put(out, block.launch_tid), difference(block.launch_ns, block.begin_ns));
    size = static_cast<size_t>(out - bytes.data());
  }
  return {bytes.data(), size};
}

void decode_blocks(std::string_view bytes, std::vector<Block>& blocks) {
  using namespace block_codec;
  blocks.clear();
  int64_t last_ns = 0;
  for (const char* in = bytes.data(), *end = in + bytes.size(); in != end;) {
    Block& block = blocks.emplace_back();
    const uint64_t head = take(in, end);
    block.depth = static_cast<uint32_t>((head >> 2) % kMaxViewDepth);
    block.end_ns = last_ns = plus(last_ns, take(in, end));
    block.begin_ns = plus(block.end_ns, take(in, end) << 1 | 1);
    block.label = static_cast<uint32_t>(take(in, end));
    if ((head & kHasCount) != 0) block.count = take(in, end);
    if ((head & kHasLaunch) == 0) continue;
    block.launch_tid = static_cast<uint32_t>(take(in, end));
    block.launch_ns = plus(block.begin_ns, take(in, end));
  }
}

}  // namespace opscope::analysis
