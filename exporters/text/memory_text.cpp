#include "exporters/text/memory_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/text.hpp"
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

// The numbers in a path become stars, so that a model's repeated layers share a row.
std::string without_numbers(std::string_view path) {
  std::vector<std::string> parts = split(path, '.');
  for (std::string& part : std::span(parts).subspan(std::min<size_t>(parts.size(), 1))) {
    if (parse_number<uint64_t>(part)) part = "*";
  }
  return fmt::format("{}", fmt::join(parts, "."));
}

double sum_of(const analysis::BytesByKind& bytes) { return std::accumulate(bytes.begin(), bytes.end(), 0.0); }

void add_bytes(analysis::BytesByKind& sum, const analysis::BytesByKind& more) {
  std::ranges::transform(sum, more, sum.begin(), [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); });
}

std::string kinds_table(const analysis::MemoryKinds& kinds) {
  constexpr size_t kModulesShown = 8;
  Table table({Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kRight, Align::kLeft});
  table.add_row({"Parameters", "Gradients", "Optimizer state", "Activations", "The rest", "Module"});
  const auto add = [&](const analysis::BytesByKind& bytes, const std::string& name) {
    std::vector<std::string> cells;
    for (const int64_t part : bytes) cells.push_back(part != 0 ? format_signed_size(part) : "-");
    cells.push_back(name);
    table.add_row(std::move(cells));
  };
  add(kinds.bytes, "(the whole peak)");
  std::map<std::string, analysis::BytesByKind> folded;
  for (const auto& [module, bytes] : kinds.by_module) add_bytes(folded[without_numbers(module)], bytes);
  std::vector<std::pair<std::string, analysis::BytesByKind>> rows(folded.begin(), folded.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return sum_of(row.second); });
  analysis::BytesByKind others{};
  for (size_t at = 0; at < rows.size() && (rows.size() > 1 || !rows[0].first.empty()); ++at) {
    at < kModulesShown ? add(rows[at].second, rows[at].first.empty() ? "(no module)" : rows[at].first)
                       : add_bytes(others, rows[at].second);
  }
  if (rows.size() > kModulesShown) add(others, fmt::format("({})", count_of(rows.size() - kModulesShown, "other")));
  std::string text = table.text();
  if (kinds.unsorted_bytes > 0)
    text += fmt::format("The rest includes {} that was allocated earlier, and may be of any kind.\n",
                        format_signed_size(kinds.unsorted_bytes));
  if (kinds.uncounted_bytes > 0) {
    text +=
        fmt::format("The peak leaves out {} of parameters and optimizer state, whose allocation was not recorded.\n",
                    format_signed_size(kinds.uncounted_bytes));
  }
  return text;
}

JsonObject kinds_json(const analysis::BytesByKind& bytes) {
  JsonObject object;
  for (size_t kind = 0; kind < bytes.size(); ++kind) object.add(analysis::kMemoryKindKeys[kind], bytes[kind]);
  return object;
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
      text += (text.empty() ? "" : "\n") + memory_heading(peak, several) + holders_table(peak) + "\n" +
              kinds_table(peak.kinds);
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
    std::vector<JsonObject> modules;
    for (const auto& [module, bytes] : peak.kinds.by_module) modules.push_back(kinds_json(bytes).add("module", module));
    object.add("bytes_by_kind", kinds_json(peak.kinds.bytes)).add("by_module", modules);
    object.add("unsorted_bytes", peak.kinds.unsorted_bytes).add("uncounted_bytes", peak.kinds.uncounted_bytes);
  }
  return objects;
}

}  // namespace opscope::exporters
