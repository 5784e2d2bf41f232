#include "analysis/wording.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/user_line.hpp"
#include "base/text.hpp"

namespace opscope::analysis {

std::string format_duration(uint64_t ns) {
  if (ns < 1000) return fmt::format("{} ns", ns);
  auto value = static_cast<double>(ns) / 1000;
  const char* unit = "us";
  for (const char* larger : {"ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : (value < 99.95 ? 1 : 0), unit);
}

std::string format_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t at = digits.size(); at > 3;) digits.insert(at -= 3, 1, ',');
  return digits;
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_share(uint64_t part, uint64_t whole) {
  return fmt::format("{:.0f}%", 100 * static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1)));
}

std::string shortened(std::string_view text, size_t size) {
  return text.size() <= size ? std::string(text) : std::string(clip_text(text, size)) + "...";
}

std::string site_of(const trace::Details& details) {
  std::string site = shortened(details.module);
  if (details.stack == nullptr) return site;
  const trace::Frame& frame = user_line(*details.stack);
  const std::string_view file = std::string_view(frame.file).substr(frame.file.rfind('/') + 1);
  return fmt::format("{}{}{}:{}", site, site.empty() ? "" : ", ", shortened(file), frame.line);
}

std::string tensor_sizes(std::span<const trace::Value> values) {
  std::string text;
  for (const trace::Value& value : values) {
    if (value.kind != trace::Value::Kind::kTensor) continue;
    text += fmt::format("{}[{}]", text.empty() ? "" : ", ", fmt::join(value.sizes, ", "));
  }
  return shortened(text);
}

}  // namespace opscope::analysis
