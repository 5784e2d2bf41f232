// Transposes 8-byte words into eight planes, and back. Plane N holds byte N of every word.
#pragma once

#include <span>

#include "recording/format/layout.hpp"

namespace opscope::recording {

// `planes` must have as many bytes as `words`, and must not overlap it.
void shuffle_bytes(std::span<const Word> words, char* planes);
void unshuffle_bytes(const char* planes, std::span<Word> words);

}  // namespace opscope::recording
