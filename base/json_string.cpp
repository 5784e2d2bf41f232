#include "base/json_string.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <cstring>

#include "base/text.hpp"

namespace opscope {
namespace {

// How many bytes at the start stand for themselves in JSON. A call stack has thousands, so it looks at eight at a time.
size_t plain_size_of(std::string_view text) {
  constexpr uint64_t kEach = 0x0101010101010101;
  size_t size = 0;
  for (uint64_t bytes = 0; text.size() - size >= sizeof bytes; size += sizeof bytes) {
    std::memcpy(&bytes, text.data() + size, sizeof bytes);
    // A top bit is set by a byte below a space, from 0x7f up, or equal to a quote or a backslash.
    const uint64_t tops =
        (bytes - kEach * ' ') | (bytes + kEach) | ((bytes ^ kEach * '"') - kEach) | ((bytes ^ kEach * '\\') - kEach);
    if ((tops & kEach * 0x80) != 0) break;
  }
  const auto is_plain = [](char c) { return c >= 0x20 && c < 0x7f && c != '"' && c != '\\'; };
  while (size < text.size() && is_plain(text[size])) ++size;
  return size;
}

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  while (true) {
    const size_t plain = plain_size_of(text);
    out += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const auto [code, size, valid] = first_character(text);
    if (!valid) {
      out += "\xef\xbf\xbd";
    } else if (code == '"') {
      out += "\\\"";
    } else if (code == '\\' || code < 0x20 || (code >= 0x7f && code < 0xa0)) {
      // A backslash is spelt this way because Perfetto takes the end of "name\\" for an escaped quote.
      out += fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      out += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  out += '"';
}

std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

}  // namespace opscope
