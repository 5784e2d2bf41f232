#include "plugin/values.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "recording/failure.hpp"

namespace opscope::plugin {
namespace {

std::string_view trimmed(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string plain(std::string_view text) {
  std::string out(trimmed(text));
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

struct Unit {
  std::string_view name;
  double factor;
};

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  const std::string words = plain(text);
  double number = 0;
  const auto [rest, error] = std::from_chars(words.data(), words.data() + words.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  const std::string_view name = trimmed({rest, words.data() + words.size()});
  for (const Unit& unit : units) {
    if (unit.name == name) return number * unit.factor;
  }
  return std::nullopt;
}

}  // namespace

size_t parse_choice(std::string_view text, std::initializer_list<std::string_view> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), plain(text));
  if (found == choices.end()) throw BadUsage("choose from {}", fmt::join(choices, ", "));
  return static_cast<size_t>(found - choices.begin());
}

bool parse_switch(std::string_view text) {
  return parse_choice(text, {"true", "false", "1", "0", "on", "off", "yes", "no"}) % 2 == 0;
}

uint64_t parse_size(std::string_view text, uint64_t smallest, uint64_t largest) {
  const auto bytes = parse_quantity(text, {{"", 1},
                                           {"b", 1},
                                           {"k", 1e3},
                                           {"kb", 1e3},
                                           {"m", 1e6},
                                           {"mb", 1e6},
                                           {"g", 1e9},
                                           {"gb", 1e9},
                                           {"t", 1e12},
                                           {"tb", 1e12},
                                           {"kib", 0x1p10},
                                           {"mib", 0x1p20},
                                           {"gib", 0x1p30},
                                           {"tib", 0x1p40}});
  if (!bytes) throw BadUsage("give a size such as 64MB, in B, KB, MB, GB, TB, KiB, MiB, GiB or TiB");
  if (*bytes < static_cast<double>(smallest)) throw BadUsage("give at least {}KB", smallest / 1000);
  if (*bytes > static_cast<double>(largest)) throw BadUsage("give at most {}GiB", largest >> 30);
  return static_cast<uint64_t>(*bytes);
}

}  // namespace opscope::plugin
