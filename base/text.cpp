#include "base/text.hpp"

#include <algorithm>
#include <array>

namespace opscope {

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t size = parts.emplace_back(text.substr(0, text.find(separator))).size();
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return parts;
}

Character first_character(std::string_view text) {
  const auto byte = [&](size_t at) { return static_cast<char32_t>(static_cast<unsigned char>(text[at])); };
  const char32_t lead = byte(0);
  if (lead < 0x80) return {lead, 1, true};

  const Character invalid{lead, 1, false};
  const size_t size = lead >= 0xf0 ? 4 : (lead >= 0xe0 ? 3 : 2);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return invalid;
  char32_t code = lead & (0x7fU >> size);
  for (size_t at = 1; at < size; ++at) {
    if ((byte(at) & 0xc0) != 0x80) return invalid;
    code = code << 6 | (byte(at) & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kSmallest[size] || code > 0x10ffff || surrogate ? invalid : Character{code, size, true};
}

void append_utf8(std::string& out, char32_t code) {
  const unsigned tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>((tail == 0 ? 0 : 0xff80U >> tail) | code >> (6 * tail));
  for (unsigned left = tail; left-- > 0;) out += static_cast<char>(0x80 | (code >> (6 * left) & 0x3f));
}

std::string_view clip_text(std::string_view text, size_t size) noexcept {
  if (text.size() <= size) return text;
  const auto continues = [&](size_t at) { return (static_cast<unsigned char>(text[at]) & 0xc0) == 0x80; };
  for (int back = 0; back < 3 && size > 0 && continues(size); ++back) --size;
  return text.substr(0, size);
}

}  // namespace opscope
