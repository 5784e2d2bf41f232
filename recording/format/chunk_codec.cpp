#include "recording/format/chunk_codec.hpp"

#include <zstd.h>

#include <array>
#include <new>

#include "base/failure.hpp"
#include "recording/format/block.hpp"
#include "recording/format/byte_shuffle.hpp"
#include "recording/format/channel_index.hpp"

namespace opscope::recording {
namespace {

// These settings take half the time of level 1. The repeats are long, so short matches and a large table gain little.
constexpr std::array<std::pair<ZSTD_cParameter, int>, 3> kSettings{
    {{ZSTD_c_compressionLevel, -5}, {ZSTD_c_minMatch, 7}, {ZSTD_c_hashLog, 10}}};

// Planes 4 and 5 hold the low bytes of times, which do not compress.
constexpr bool is_noise(size_t plane) { return plane == 4 || plane == 5; }

bool is_zeros(std::string_view plane) {
  static constinit std::array<char, kChunkWords> zeros{};
  return plane == std::string_view(zeros.data(), plane.size());
}

// How a zstd block stores its bytes without compression: as they are, or as one byte to repeat (RFC 8878, 3.1.1).
enum class PlainBlock : uint32_t { kRaw = 0, kRepeated = 1 };

// Built by hand, because passing these planes through zstd costs the drain 20 to 50 more instructions per operator.
void append_plain_frame(std::string& out, PlainBlock type, size_t size, std::string_view content) {
  constexpr std::string_view kHeader("\x28\xb5\x2f\xfd\x00\x28", 6);  // The magic, no options, a window of 32 KiB.
  const auto last_block = static_cast<uint32_t>(size << 3 | static_cast<uint32_t>(type) << 1 | 1);
  out.append(kHeader).append(bytes_of(last_block).substr(0, 3)).append(content);
}

}  // namespace

ChunkEncoder::ChunkEncoder()
    : context_(ZSTD_createCCtx(), ZSTD_freeCCtx), planes_(kChunkSize), compressed_(ZSTD_compressBound(kChunkSize), 0) {
  if (!context_) throw std::bad_alloc();
  for (const auto& [setting, value] : kSettings) ZSTD_CCtx_setParameter(context_.get(), setting, value);
}

void ChunkEncoder::append_block(std::string& out, const Chunk& chunk) {
  const size_t count = chunk.header.words;
  shuffle_bytes({chunk.records.data(), count}, planes_.data());
  const size_t start = begin_block(out, BlockKind::kChunk, summary_of(chunk));
  const char* waiting = planes_.data();  // The first plane that has not been written yet.
  for (size_t index = 0; index < sizeof(Word); ++index) {
    const std::string_view plane(&planes_[index * count], count);
    if (!is_noise(index) && !is_zeros(plane)) continue;
    append_compressed(out, {waiting, plane.data()});
    waiting = plane.data() + count;
    if (is_noise(index)) {
      append_plain_frame(out, PlainBlock::kRaw, count, plane);
    } else {
      append_plain_frame(out, PlainBlock::kRepeated, count, bytes_of(uint8_t{0}));
    }
  }
  append_compressed(out, {waiting, planes_.data() + count * sizeof(Word)});
  end_block(out, start);
}

void ChunkEncoder::append_compressed(std::string& out, std::string_view bytes) {
  if (bytes.empty()) return;
  const size_t size =
      ZSTD_compress2(context_.get(), compressed_.data(), compressed_.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw Failure("cannot compress a chunk: {}", ZSTD_getErrorName(size));
  out.append(compressed_.data(), size);
}

ChunkDecoder::ChunkDecoder() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), planes_(kChunkSize) {
  if (!context_) throw std::bad_alloc();
}

bool ChunkDecoder::decode(std::string_view payload, std::span<Word> records) {
  if (ZSTD_decompressDCtx(context_.get(), planes_.data(), planes_.size(), payload.data(), payload.size()) !=
      records.size_bytes()) {
    return false;
  }
  unshuffle_bytes(planes_.data(), records);
  return true;
}

}  // namespace opscope::recording
