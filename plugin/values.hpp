// Reads option values as people type them. Each throws BadUsage that says what is valid. Any thread may call them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace opscope::plugin {

// Returns the position of the choice.
size_t parse_choice(std::string_view text, std::initializer_list<std::string_view> choices);
bool parse_switch(std::string_view text);
// KB, MB and GB are powers of 1000. KiB, MiB and GiB are powers of 1024. A bare number is bytes.
uint64_t parse_size(std::string_view text, uint64_t smallest, uint64_t largest = uint64_t{1} << 60);

}  // namespace opscope::plugin
