// Compares short strings inline, without a call to memcmp. Short keys and ids make up most of a JSON trace.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace opscope {

template <typename Word>
Word word_at(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

[[gnu::always_inline]] inline bool same_text(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  // Compares the first word and the last word. They may overlap, and together they cover the text.
  const auto same_ends = [&]<typename Word>(Word /*kind*/) {
    const size_t last = size - sizeof(Word);
    return word_at<Word>(a.data()) == word_at<Word>(b.data()) &&
           word_at<Word>(a.data() + last) == word_at<Word>(b.data() + last);
  };
  if (size > 16) return std::memcmp(a.data(), b.data(), size) == 0;
  if (size >= 8) return same_ends(uint64_t{});
  if (size >= 4) return same_ends(uint32_t{});
  return size >= 2 ? same_ends(uint16_t{}) : size == 0 || a[0] == b[0];
}

}  // namespace opscope
