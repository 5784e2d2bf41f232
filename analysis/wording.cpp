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

std::string format_long_duration(uint64_t ns) {
  const double minutes = static_cast<double>(ns) / 60e9;
  if (minutes < 2) return format_duration(ns);
  if (minutes < 120) return fmt::format("{:.0f} minutes", minutes);
  return minutes < 48 * 60 ? fmt::format("{:.1f} hours", minutes / 60)
                           : fmt::format("{:.0f} days", minutes / (24 * 60));
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return count_of(bytes, "byte");
  auto value = static_cast<double>(bytes) / 1024;
  const char* unit = "KiB";
  for (const char* larger : {"MiB", "GiB", "TiB"}) {
    if (value < 1024) break;
    value /= 1024;
    unit = larger;
  }
  return fmt::format("{:.1f} {}", value, unit);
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

std::string process_title(const trace::Process& process) {
  if (process.rank) return fmt::format("rank {}", *process.rank);
  return fmt::format("{} (pid {})", shortened(process.name), process.pid);
}

std::string site_of(const trace::Details& details) {
  std::string site = shortened(details.module);
  if (details.stack == nullptr) return site;
  const trace::Frame& frame = user_line(*details.stack);
  const std::string_view file = std::string_view(frame.file).substr(frame.file.rfind('/') + 1);
  return fmt::format("{}{}{}:{}", site, site.empty() ? "" : ", ", shortened(file), frame.line);
}

std::string describe(const CodeLocation& where) {
  std::string name = shortened(where.class_name.empty() ? where.function : where.class_name + "." + where.function);
  if (where.file.empty() || where.file == trace::kBuiltInFile) return name;
  const std::string_view path = where.file;
  size_t slash = path.rfind('/');
  if (path.ends_with("/__init__.py") && slash > 0) slash = path.rfind('/', slash - 1);
  return fmt::format("{} ({}{})", name, shortened(path.substr(slash + 1)),
                     where.line != 0 ? fmt::format(":{}", where.line) : "");
}

double metadata_number(const trace::FileInfo& file_info, const std::string& key) {
  const auto found = file_info.metadata.find(key);
  const double number = found != file_info.metadata.end() ? parse_number<double>(found->second).value_or(0) : 0;
  return number > 0 && number < 0x1p60 ? number : 0;
}

std::string describe_last_memory(const trace::FileInfo& file_info) {
  if (file_info.last_resident_bytes == 0) return "";
  const auto limit = static_cast<uint64_t>(metadata_number(file_info, "memory_limit_bytes"));
  const auto machine = static_cast<uint64_t>(metadata_number(file_info, "machine_memory_bytes"));
  const std::string size = format_size(file_info.last_resident_bytes);
  // Mapped files, such as torch's libraries, are resident, but may be charged to another container.
  if (limit != 0 && file_info.last_resident_bytes > limit) {
    return fmt::format("{} with mapped files, and its container's limit is {}", size, format_size(limit));
  }
  if (limit != 0) return fmt::format("{}, of its container's {}", size, format_size(limit));
  return machine != 0 ? fmt::format("{}, of the machine's {}", size, format_size(machine)) : size;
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
