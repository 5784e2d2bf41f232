#include "recording/format/byte_shuffle.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace opscope::recording {
namespace {

#ifdef __x86_64__
// Splits 32 words at a time, in a quarter of the compiler's instructions, and returns how many it took. Each half of a
// register pairs up the bytes of two words, and eight such registers are then transposed as 16-bit numbers.
[[gnu::target("avx2")]] size_t split_most_words(std::span<const Word> words, char* planes) {
  const __m256i pairing =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
  size_t at = 0;
  for (; at + 32 <= words.size(); at += 32) {
    const auto* from = reinterpret_cast<const __m128i*>(&words[at]);
    __m256i rows[8];  // std::array would drop the type's attributes.
#pragma GCC unroll 8
    for (size_t row = 0; row < 8; ++row) {
      rows[row] = _mm256_shuffle_epi8(_mm256_loadu2_m128i(from + 8 + row, from + row), pairing);
    }
#pragma GCC unroll 3
    for (int round = 0; round < 3; ++round) {
      __m256i mixed[8];
#pragma GCC unroll 4
      for (size_t row = 0; row < 4; ++row) {
        mixed[2 * row] = _mm256_unpacklo_epi16(rows[row], rows[row + 4]);
        mixed[2 * row + 1] = _mm256_unpackhi_epi16(rows[row], rows[row + 4]);
      }
#pragma GCC unroll 8
      for (size_t row = 0; row < 8; ++row) rows[row] = mixed[row];
    }
#pragma GCC unroll 8
    for (size_t row = 0; row < 8; ++row) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(planes + row * words.size() + at), rows[row]);
    }
  }
  return at;
}
#endif

}  // namespace

// The pragmas let the compiler turn both loops into vector shuffles.
void shuffle_bytes(std::span<const Word> words, char* planes) {
  size_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done = split_most_words(words, planes);
#endif
  const size_t count = words.size();
  const char* bytes = reinterpret_cast<const char*>(words.data());
#pragma omp simd
  for (size_t word = done; word < count; ++word) {
#pragma GCC unroll 8
    for (size_t byte = 0; byte < sizeof(Word); ++byte) planes[byte * count + word] = bytes[word * 8 + byte];
  }
}

void unshuffle_bytes(const char* planes, std::span<Word> words) {
  const size_t count = words.size();
  char* bytes = reinterpret_cast<char*>(words.data());
#pragma omp simd
  for (size_t word = 0; word < count; ++word) {
#pragma GCC unroll 8
    for (size_t byte = 0; byte < sizeof(Word); ++byte) bytes[word * 8 + byte] = planes[byte * count + word];
  }
}

}  // namespace opscope::recording
