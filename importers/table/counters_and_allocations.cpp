#include "importers/table/counters_and_allocations.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "importers/json/scanner.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::importers {
namespace {

// So that a sink can negate a size.
constexpr int64_t kMaxBytes = std::numeric_limits<int64_t>::max();

// c10::DeviceType, as Kineto numbers it.
std::string device_of_type(int64_t type, int64_t index) {
  if (type == 0) return "cpu";
  const auto number = static_cast<size_t>(type);
  return fmt::format("{}:{}", number < trace::kDeviceTypes.size() ? trace::kDeviceTypes[number] : "device", index);
}

// Paddle's, as in "Place(gpu:0)".
std::string device_of_place(std::string_view place) {
  if (place.starts_with("Place(") && place.ends_with(')')) place = place.substr(6, place.size() - 7);
  return place.starts_with("gpu:") ? fmt::format("cuda{}", place.substr(3)) : std::string(place);
}

}  // namespace

// The keys are Kineto's or Paddle's.
void send_allocation(const EventTable& table, const Event& event, int64_t ns, const trace::Track& track,
                     trace::Sink& sink) {
  trace::Allocation allocation{"", ns, 0, 0, 0, 0};
  int64_t type = 0;
  int64_t index = 0;
  std::string_view place;
  table.arguments.for_each(event.arguments, [&](const Field& field) {
    const std::string_view key = table.arguments.text_of(field.key);
    const int64_t value = field.whole_number().value_or(0);
    if (key == "Addr" || key == "addr") allocation.address = static_cast<uint64_t>(value);
    if (key == "Bytes" || key == "increase_bytes") allocation.bytes = std::clamp(value, -kMaxBytes, kMaxBytes);
    if (key == "Total Allocated" || key == "current_allocated") allocation.live_bytes = value;
    if (key == "Total Reserved" || key == "current_reserved") allocation.reserved_bytes = value;
    if (key == "Device Type") type = value;
    if (key == "Device Id") index = value;
    if (key == "place") place = field.text;
  });
  const std::string device = place.empty() ? device_of_type(type, index) : device_of_place(place);
  allocation.device = device;
  sink.allocation(track, allocation);
}

void send_counter_values(const EventTable& table, const Event& event, int64_t ns, trace::Sink& sink) {
  const std::string& name = table.names[event.name].text;
  table.arguments.for_each(event.arguments, [&](const Field& field) {
    if (!field.is_number()) return;
    const std::string_view key = table.arguments.text_of(field.key);
    const std::string_view unit = key.ends_with("bytes") ? "bytes" : key.ends_with('%') ? "%" : "";
    const std::string counter = key == unit || key == "value" || key == name ? name : fmt::format("{} {}", name, key);
    sink.counter({counter, unit, ns, field.real()});
  });
}

}  // namespace opscope::importers
