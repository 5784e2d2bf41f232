// Reads option values as people type them. Each throws BadUsage that says what is valid. Any thread may call them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opscope::plugin {

// Returns the position of the choice.
size_t parse_choice(std::string_view text, std::initializer_list<std::string_view> choices);
bool parse_switch(std::string_view text);
// KB, MB and GB are powers of 1000. KiB, MiB and GiB are powers of 1024. A bare number is bytes.
uint64_t parse_size(std::string_view text, uint64_t smallest, uint64_t largest = uint64_t{1} << 60);
// In ns, us, ms, s, min or h. It may be negative.
int64_t parse_time_ns(std::string_view text);
// A time that a watchdog can wait for: a millisecond or more.
int64_t parse_wait_ns(std::string_view text);
// As in "3x". Nothing if the text has another ending.
std::optional<double> parse_factor(std::string_view text);
// As in "5%". Returns the share, 0.05.
double parse_percentage(std::string_view text);
// With commas between the items. Spaces around an item mean nothing.
std::vector<std::string> parse_list(std::string_view text);
uint64_t parse_count(std::string_view text);
// "10-12", or "10" for 10-10.
std::pair<uint64_t, uint64_t> parse_range(std::string_view text);

}  // namespace opscope::plugin
