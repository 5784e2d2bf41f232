#include "trace/model/sampling.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/failure.hpp"

namespace opscope::trace {

std::optional<double> parse_sample(std::string_view text, const std::string& path) {
  double share = 0;
  const char* const end = text.data() + text.size();
  const bool is_share = std::from_chars(text.data(), end, share).ptr == end && share > 0 && share <= 1;
  if (!is_share) {
    throw Failure("{}: the file is damaged, so the share of calls that it sampled is unknown; copy the file again",
                  path);
  }
  return share < 1 ? std::optional(share) : std::nullopt;
}

std::optional<double> sample_of(std::span<const FileInfo> file_infos) {
  std::optional<double> smallest;
  for (const FileInfo& file_info : file_infos) {
    if (file_info.sample) smallest = std::min(*file_info.sample, smallest.value_or(1));
  }
  return smallest;
}

uint64_t scale_up(uint64_t sampled, double share) {
  if (share == 1) return sampled;
  return static_cast<uint64_t>(std::min(std::round(static_cast<double>(sampled) / share), 0x1p63));
}

void require_self_time(std::span<const FileInfo> file_infos, std::string_view user) {
  for (const FileInfo& file_info : file_infos) {
    if (!file_info.sample) continue;
    throw Failure(
        "{}: holds only a sample of the operator calls, so it has no self time, which {} needs; record without "
        "`sample`, or read its estimated totals with `opscope summary`",
        file_info.path, user);
  }
}

}  // namespace opscope::trace
