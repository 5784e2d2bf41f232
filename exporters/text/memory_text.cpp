#include "exporters/text/memory_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

using analysis::MemoryHolder;
using analysis::MemoryPeak;

constexpr size_t kHoldersShown = 10;

std::string memory_heading(const MemoryPeak& peak, bool names_process) {
  const auto& rank = peak.process.rank;
  const std::string whose = fmt::format(" of {}pid {}", rank ? fmt::format("rank {}, ", *rank) : "", peak.process.pid);
  return fmt::format(
      "Memory on {}{}: peak {} at {}, net change {}{}, {} allocated in {}{}\n", printable(peak.device),
      names_process ? whose : "", format_signed_size(peak.peak_bytes),
      format_duration(static_cast<uint64_t>(std::max<int64_t>(peak.peak_ns, 0))), peak.net_bytes > 0 ? "+" : "",
      format_signed_size(peak.net_bytes), format_signed_size(peak.allocated_bytes), count_of(peak.allocations, "block"),
      peak.peak_reserved_bytes > 0 ? fmt::format(", at most {} reserved", format_signed_size(peak.peak_reserved_bytes))
                                   : "");
}

std::string holder_label(const MemoryHolder& holder) {
  std::string label = holder.name;
  for (const std::string& part : {holder.module, holder.line}) label += part.empty() ? "" : ", " + part;
  return label;
}

std::string holders_table(const MemoryPeak& peak) {
  Table table({Align::kRight, Align::kRight, Align::kLeft});
  table.add_row({"At the peak", "Blocks", "Allocated by"});
  uint64_t other_bytes = 0;
  uint64_t other_blocks = 0;
  for (size_t rank = 0; const MemoryHolder& holder : peak.alive) {
    if (rank++ < kHoldersShown) {
      table.add_row({format_signed_size(holder.bytes), format_count(holder.blocks), holder_label(holder)});
    } else {
      other_bytes += static_cast<uint64_t>(holder.bytes);
      other_blocks += holder.blocks;
    }
  }
  if (other_blocks > 0) {
    table.add_row({format_size(other_bytes), format_count(other_blocks),
                   fmt::format("({})", count_of(peak.alive.size() - kHoldersShown, "other"))});
  }
  if (peak.earlier_bytes != 0) table.add_row({format_signed_size(peak.earlier_bytes), "", "(allocated earlier)"});
  return table.text();
}

JsonObject holder_json(const MemoryHolder& holder) {
  JsonObject object;
  object.add("name", holder.name);
  if (!holder.module.empty()) object.add("module", holder.module);
  if (!holder.line.empty()) object.add("line", holder.line);
  return object.add("bytes", holder.bytes).add("blocks", holder.blocks);
}

}  // namespace

std::string memory_text(const std::vector<MemoryPeak>& peaks) {
  const bool several = std::ranges::any_of(peaks, [&](const MemoryPeak& peak) {
    return peak.process.pid != peaks.front().process.pid || peak.process.rank != peaks.front().process.rank;
  });
  std::map<std::string, int64_t> largest_bytes;
  for (const MemoryPeak& peak : peaks)
    largest_bytes[peak.device] = std::max(largest_bytes[peak.device], peak.peak_bytes);
  std::string text;
  uint64_t left_out = 0;
  for (const MemoryPeak& peak : peaks) {
    if (peak.peak_bytes < largest_bytes[peak.device] / 100) {  // For example, the peak of a DataLoader's worker.
      ++left_out;
    } else {
      text += (text.empty() ? "" : "\n") + memory_heading(peak, several) + holders_table(peak);
    }
  }
  if (left_out > 0)
    text += fmt::format("{} not shown (under 1% of the largest peak on the same device)\n",
                        count_of(left_out, "other peak"));
  return text;
}

std::vector<JsonObject> memory_json(const std::vector<MemoryPeak>& peaks) {
  std::vector<JsonObject> objects;
  for (const MemoryPeak& peak : peaks) {
    std::vector<JsonObject> alive;
    for (const MemoryHolder& holder : peak.alive) alive.push_back(holder_json(holder));
    JsonObject& object = objects.emplace_back();
    object.add("pid", peak.process.pid);
    if (peak.process.rank) object.add("rank", *peak.process.rank);
    object.add("device", peak.device).add("peak_bytes", peak.peak_bytes).add("peak_ns", peak.peak_ns);
    object.add("net_bytes", peak.net_bytes).add("allocated_bytes", peak.allocated_bytes);
    object.add("allocations", peak.allocations).add("peak_reserved_bytes", peak.peak_reserved_bytes);
    object.add("alive_at_peak", alive).add("earlier_bytes", peak.earlier_bytes);
  }
  return objects;
}

}  // namespace opscope::exporters
