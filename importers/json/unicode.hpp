// Decodes the UTF-16 surrogate pairs in JSON's \u escapes.
#pragma once

#include <cstdint>
#include <string>

#include "base/text.hpp"

namespace opscope::importers {

constexpr bool is_high_surrogate(uint32_t unit) { return (unit & ~0x3ffU) == 0xd800; }
constexpr bool is_low_surrogate(uint32_t unit) { return (unit & ~0x3ffU) == 0xdc00; }
constexpr uint32_t join_surrogates(uint32_t high, uint32_t low) {
  return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
}

// Appends the code point as UTF-8. A lone surrogate becomes U+FFFD.
inline void append_code_point(std::string& out, uint32_t code) {
  append_utf8(out, is_high_surrogate(code) || is_low_surrogate(code) ? 0xfffd : code);
}

}  // namespace opscope::importers
