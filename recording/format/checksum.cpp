#include "recording/format/checksum.hpp"

#include <zlib.h>

#include <array>

#ifdef __x86_64__
#include <wmmintrin.h>
#endif

namespace opscope::recording {
namespace {

uint32_t crc_by_zlib(std::string_view bytes, uint32_t so_far) {
  if (bytes.empty()) return so_far;  // zlib reads a null pointer as a request to start again.
  return static_cast<uint32_t>(
      crc32(so_far, reinterpret_cast<const Bytef*>(bytes.data()), static_cast<uInt>(bytes.size())));
}

#ifdef __x86_64__
constexpr size_t kFoldSize = 64;

// Carry-less multiplication shrinks the text to 64 bytes with the same remainder, several times faster than zlib.
[[gnu::target("pclmul")]] uint32_t crc_by_folding(std::string_view bytes, uint32_t so_far) {
  const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);  // Of x: 512 - 32 and 512 + 32, with bits reversed.
  const auto* text = reinterpret_cast<const __m128i*>(bytes.data());
  const auto* const end = text + bytes.size() / kFoldSize * 4;
  __m128i lanes[4];  // std::array would drop the type's attributes.
#pragma GCC unroll 4
  for (__m128i& lane : lanes) lane = _mm_loadu_si128(text++);
  lanes[0] ^= _mm_cvtsi32_si128(static_cast<int>(~so_far));
  while (text != end) {
#pragma GCC unroll 4
    for (__m128i& lane : lanes) {
      lane =
          _mm_clmulepi64_si128(lane, powers, 0x00) ^ _mm_clmulepi64_si128(lane, powers, 0x11) ^ _mm_loadu_si128(text++);
    }
  }
  std::array<char, kFoldSize> folded{};
#pragma GCC unroll 4
  for (size_t lane = 0; lane < 4; ++lane) _mm_storeu_si128(reinterpret_cast<__m128i*>(&folded[16 * lane]), lanes[lane]);
  return crc_by_zlib(bytes.substr(bytes.size() / kFoldSize * kFoldSize),
                     crc_by_zlib({folded.data(), folded.size()}, ~0U));
}
#endif

}  // namespace

uint32_t crc_of(std::string_view bytes, uint32_t so_far) {
#ifdef __x86_64__
  if (bytes.size() >= 2 * kFoldSize && __builtin_cpu_supports("pclmul")) return crc_by_folding(bytes, so_far);
#endif
  return crc_by_zlib(bytes, so_far);
}

}  // namespace opscope::recording
