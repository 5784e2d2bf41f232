#include "recording/format/byte_shuffle.hpp"

namespace opscope::recording {

// The pragmas let the compiler turn both loops into vector shuffles.
void shuffle_bytes(std::span<const Word> words, char* planes) {
  const size_t count = words.size();
  const char* bytes = reinterpret_cast<const char*>(words.data());
#pragma omp simd
  for (size_t word = 0; word < count; ++word) {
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
