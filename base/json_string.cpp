#include "base/json_string.hpp"

#include <fmt/format.h>

#include <cstdint>
#include <cstring>

#include "base/text.hpp"

namespace opscope {
namespace {

// Returns how many leading bytes need no escaping. A call stack has thousands, so this tests eight bytes at a time.
size_t plain_size_of(std::string_view text) {
  constexpr uint64_t kEach = 0x0101010101010101;
  size_t size = 0;
  for (uint64_t bytes = 0; text.size() - size >= sizeof bytes; size += sizeof bytes) {
    std::memcpy(&bytes, text.data() + size, sizeof bytes);
    // A byte's top bit is set in `tops` if the byte is below a space, 0x7f or above, a quote or a backslash.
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
      // A backslash is written as \u005c, because Perfetto misreads the end of "name\\" as an escaped quote.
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
