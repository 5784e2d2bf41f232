// Turns words into eight planes, each with one byte of every word, and back. Any thread may call these.
#pragma once

#include <span>

#include "recording/format/layout.hpp"

namespace opscope::recording {

// `planes` has as many bytes as `words`, and does not overlap them.
void shuffle_bytes(std::span<const Word> words, char* planes);
void unshuffle_bytes(const char* planes, std::span<Word> words);

}  // namespace opscope::recording
