#include "plugin/options/values.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace opscope::plugin {
namespace {

std::string_view trimmed(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

struct Unit {
  std::string_view name;
  double factor;
};

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  const std::string words = lower_case(trimmed(text));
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
  const auto* found = std::find(choices.begin(), choices.end(), lower_case(trimmed(text)));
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

int64_t parse_time_ns(std::string_view text) {
  if (trimmed(text) == "0") return 0;
  const auto ns = parse_quantity(
      text, {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}});
  if (!ns || std::abs(*ns) > 0x1p60) throw BadUsage("give a time such as 500ms, in ns, us, ms, s, min or h");
  return std::llround(*ns);
}

int64_t parse_wait_ns(std::string_view text) {
  const int64_t ns = parse_time_ns(text);
  if (ns < 1'000'000) throw BadUsage("give at least 1ms");
  return ns;
}

std::optional<double> parse_factor(std::string_view text) {
  const auto factor = parse_quantity(text, {{"x", 1}});
  if (factor && *factor <= 1) throw BadUsage("give more than 1x");
  return factor;
}

double parse_percentage(std::string_view text) {
  const std::string_view words = trimmed(text);
  double percent = -1;
  const char* rest = std::from_chars(words.data(), words.data() + words.size(), percent).ptr;
  if (!(percent >= 0 && percent < 1e9) || trimmed({rest, words.data() + words.size()}) != "%") {
    throw BadUsage("'{}' is not a percentage; include the % sign, as in 5%", text);
  }
  return percent / 100;
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string& part : split(text, ',')) {
    if (const auto item = trimmed(part); !item.empty()) items.emplace_back(item);
  }
  return items;
}

uint64_t parse_count(std::string_view text) {
  const auto count = parse_number<uint64_t>(trimmed(text));
  if (!count) throw BadUsage("give whole numbers, as in 10 or 10-12");
  return *count;
}

std::pair<uint64_t, uint64_t> parse_range(std::string_view text) {
  const size_t dash = text.find('-');
  const uint64_t first = parse_count(text.substr(0, dash));
  const uint64_t last = dash == std::string_view::npos ? first : parse_count(text.substr(dash + 1));
  if (last < first) throw BadUsage("put the lower number first, as in 10-12");
  return {first, last};
}

}  // namespace opscope::plugin
