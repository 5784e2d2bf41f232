#include "importers/table/plain_devices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"

namespace opscope::importers {
namespace {

using trace::Category;

// For a name such as "gpu0:1", returns "gpu:0 stream 1".
std::optional<std::string> stream_named(std::string_view text) {
  constexpr std::array<std::string_view, 6> kTypes{"gpu", "xpu", "cuda", "rocm", "atlas", "cambricon"};
  const size_t number = text.find_first_of("0123456789");
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos || number > colon || std::ranges::count(kTypes, text.substr(0, number)) == 0)
    return {};
  const auto device = parse_number<uint32_t>(text.substr(number, colon - number));
  const auto stream = parse_number<uint32_t>(text.substr(colon + 1));
  return device && stream ? std::optional(fmt::format("{}:{} stream {}", text.substr(0, number), *device, *stream))
                          : std::nullopt;
}

void set_category(EventTable& table, Row& row, Event& event, Category category) {
  event.name = table.name(trace::name_of(category), table.names[event.name].text);
  event.category = category;
  row.categories |= 1U << static_cast<int>(category);
}

}  // namespace

void find_plain_devices(EventTable& table) {
  std::map<std::string_view, std::vector<std::pair<Row*, int64_t>>> work;  // By name: its row and its begin.
  for (Row& row : table.rows) {
    const std::optional<std::string> stream = stream_named(row.name.empty() ? row.tid : row.name);
    if (!stream || row.categories != 1U << static_cast<int>(Category::kOther)) continue;
    row.own_name = row.name.empty() ? row.tid : row.name;
    row.name = *stream;
    for (Event& event : row.events) {
      if (event.kind > Event::Kind::kBegin) continue;
      set_category(table, row, event, Category::kKernel);
      work[table.names[event.name].text].emplace_back(&row, event.begin_ns);
    }
  }
  if (work.empty()) return;

  std::map<std::string_view, std::vector<std::pair<Row*, int64_t>>> calls;
  for (Row& row : table.rows) {
    for (Event& event : row.events) {
      if (event.kind > Event::Kind::kBegin || event.category != Category::kOther ||
          !work.contains(table.names[event.name].text))
        continue;
      set_category(table, row, event, Category::kOperator);
      calls[table.names[event.name].text].emplace_back(&row, event.begin_ns);
    }
  }
  // The file has no ids. But if a name is as frequent on the host as on the devices, the two can be paired in order.
  int64_t id = 0;
  for (auto& [name, pieces] : work) {
    auto& launches = calls[name];
    if (launches.size() != pieces.size()) continue;
    for (auto* list : {&launches, &pieces})
      std::ranges::stable_sort(*list, {}, [](const auto& entry) { return entry.second; });
    for (size_t at = 0; at < pieces.size(); ++at) {
      launches[at].first->launch_starts.push_back({launches[at].second, ++id});
      pieces[at].first->launch_ends.push_back({pieces[at].second, id});
    }
  }
}

}  // namespace opscope::importers
