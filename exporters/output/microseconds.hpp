// Formats nanoseconds as microseconds with three decimals, the unit of Chrome's trace format. It uses only integer
// arithmetic, so no time is rounded.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>

namespace opscope::exporters {

// Most timestamps fall in the same millisecond as the previous one, so the digits of the milliseconds are cached. The
// last six digits come from a table, three at a time.
class Microseconds {
 public:
  static constexpr size_t kRoom = 24;

  // Uses up to kRoom bytes at `out`, and returns the end of the text.
  char* write(char* out, uint64_t ns) {
    const uint64_t ms = ns / 1'000'000;
    const auto rest_ns = static_cast<uint32_t>(ns % 1'000'000);
    const uint32_t us = rest_ns / 1000;
    if (ms == 0) {
      const size_t zeros = us < 10 ? 2 : (us < 100 ? 1 : 0);
      std::memcpy(out, &kGroups[kGroupSize * us + zeros], kGroupSize);
      out += kGroupSize - zeros;
    } else {
      if (ms != ms_) cache_digits(ms);
      std::memcpy(out, ms_digits_.data(), ms_digits_.size());
      std::memcpy(out += ms_size_, &kGroups[kGroupSize * us], kGroupSize);
      out += kGroupSize;
    }
    std::memcpy(out, &kGroups[kGroupSize * (rest_ns % 1000)], kGroupSize);
    return out + 3;
  }

 private:
  // The text "000.001.002." and so on up to 999, with padding so that a copy may read past the last group.
  static constexpr size_t kGroupSize = 4;
  static constexpr auto kGroups = [] {
    std::array<char, kGroupSize * 1001> text{};
    for (size_t number = 0, at = 0; number < 1000; ++number) {
      for (const size_t digit : {number / 100, number / 10 % 10, number % 10})
        text[at++] = static_cast<char>('0' + digit);
      text[at++] = '.';
    }
    return text;
  }();

  [[gnu::noinline]] void cache_digits(uint64_t ms) {
    char* const first = ms_digits_.data();
    ms_ = ms;
    ms_size_ = static_cast<size_t>(std::to_chars(first, first + ms_digits_.size(), ms).ptr - first);
  }

  uint64_t ms_ = 0;
  std::array<char, 16> ms_digits_{};
  size_t ms_size_ = 0;
};

}  // namespace opscope::exporters
