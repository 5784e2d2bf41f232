// Decodes a code object's co_linetable to find the source line of an instruction. The result is 0 if the instruction
// has no line. Python's own function for this needs the GIL, because it also reads state that a debugger changes.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::hooks::python {

// Python 3.10: the table is a list of pairs, each a size in bytes of code and a change of line.
inline uint32_t find_in_line_table(std::string_view table, uint32_t line, int64_t instruction) {
  constexpr int8_t kNoLine = -128;
  if (instruction < 0) return line;
  int64_t bytes_left = 2 * instruction;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const auto change = static_cast<int8_t>(table[1]);
    if (change != kNoLine) line += static_cast<uint32_t>(change);
    bytes_left -= static_cast<uint8_t>(table[0]);
    if (bytes_left < 0) return change != kNoLine ? line : 0;
  }
  return 0;
}

// Reads a signed varint: six bits per byte, the lowest first, with the sign in bit 0 of the value.
inline uint32_t read_line_change(std::string_view bytes) {
  uint32_t value = 0;
  for (size_t at = 0; at < bytes.size() && 6 * at < 32; ++at) {
    value |= (static_cast<uint32_t>(bytes[at]) & 0x3f) << (6 * at);
    if ((bytes[at] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// Python 3.11 and later: only the first byte of an entry has its top bit set. That byte gives the entry's form, and how
// many instructions the entry covers.
inline uint32_t find_in_location_table(std::string_view table, uint32_t line, int64_t instruction) {
  constexpr uint32_t kSameLine = 10;  // The next two forms move on by one line and by two.
  constexpr uint32_t kFirstLongForm = 13;
  constexpr uint32_t kNoLine = 15;
  if (instruction < 0) return line;
  for (size_t at = 0; at < table.size(); ++at) {
    const uint32_t head = static_cast<uint8_t>(table[at]);
    if (head < 0x80) continue;
    const uint32_t form = (head >> 3) & 15;
    if (form > kSameLine && form != kNoLine) {
      line += form < kFirstLongForm ? form - kSameLine : read_line_change(table.substr(at + 1));
    }
    instruction -= (head & 7) + 1;
    if (instruction < 0) return form != kNoLine ? line : 0;
  }
  return 0;
}

}  // namespace opscope::hooks::python
