// Parses option values as people type them. For a bad value, each function throws a BadUsage that says what is valid.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opscope::plugin {

// Returns the index of the text in `choices`.
size_t parse_choice(std::string_view text, std::initializer_list<std::string_view> choices);
bool parse_switch(std::string_view text);
// KB, MB and GB are powers of 1000. KiB, MiB and GiB are powers of 1024. A bare number is bytes.
uint64_t parse_size(std::string_view text, uint64_t smallest, uint64_t largest = uint64_t{1} << 60);
// The unit is ns, us, ms, s, min or h. The time may be negative.
int64_t parse_time_ns(std::string_view text);
// Like parse_time_ns(), but the time must be at least 1 ms.
int64_t parse_wait_ns(std::string_view text);
// Parses a factor such as "3x". Returns nullopt if the text is not a number followed by "x".
std::optional<double> parse_factor(std::string_view text);
// Returns 0.05 for "5%".
double parse_percentage(std::string_view text);
// Splits at commas, and trims the spaces around each item.
std::vector<std::string> parse_list(std::string_view text);
uint64_t parse_count(std::string_view text);
// Parses "10-12". A single number, "10", means 10-10.
std::pair<uint64_t, uint64_t> parse_range(std::string_view text);

}  // namespace opscope::plugin
