#include "exporters/text/profile_json.hpp"

#include <fmt/format.h>

#include "exporters/formats/common/span_args.hpp"
#include "exporters/output/json.hpp"

namespace opscope::exporters {
namespace profile_json {
namespace {

std::string with_kinds(const analysis::ProfileEvents& events, std::string rows) {
  std::vector<JsonObject> kinds;
  JsonArgs inputs;
  for (const analysis::CallKind& kind : events.kinds()) {
    inputs.add_known_at_begin({}, {.inputs = kind.inputs});
    kinds.emplace_back()
        .add("name", kind.name)
        .add("category", name_of(kind.category))
        .add("is_async", kind.is_async)
        .add("is_on_device", kind.is_on_device)
        .add("stack", kind.stack)
        .add_json("inputs", "{" + inputs.take() + "}");
  }
  if (!rows.empty()) rows.pop_back();
  return JsonObject().add("kinds", kinds).add_json("rows", "[" + rows + "]").text();
}

std::string amounts(const analysis::CallAmounts& of) {
  return fmt::format("{},{},{},{}", of.host_ns, of.device_ns, of.host_bytes, of.device_bytes);
}

int64_t parent_of(const analysis::ProfileEvent& event) {
  return event.parent == analysis::ProfileEvent::kNone ? -1 : int64_t{event.parent};
}

}  // namespace
}  // namespace profile_json

std::string profile_totals_json(const analysis::ProfileEvents& events) {
  std::string rows;
  for (const analysis::KindTotals& row : events.totals()) {
    rows += fmt::format("[{},{},{},{},{},[{}],[{}]],", row.kind, row.first_event,
                        profile_json::parent_of(events.event(row.first_event)), row.count, row.flops,
                        profile_json::amounts(row.total), profile_json::amounts(row.self));
  }
  return profile_json::with_kinds(events, std::move(rows));
}

std::string profile_events_json(const analysis::ProfileEvents& events, int64_t from_ns) {
  std::string rows;
  for (const uint32_t index : events.order()) {
    const analysis::ProfileEvent& event = events.event(index);
    const analysis::EventPlace& place = events.place(event.place);
    rows += fmt::format("[{},{},{},{},{},{},{},{},{},{},{}],", index, event.kind, profile_json::parent_of(event),
                        event.begin_ns - from_ns, event.end_ns - from_ns, place.device, place.id, event.sequence_number,
                        event.flops, event.total.host_bytes, event.total.device_bytes);
  }
  return profile_json::with_kinds(events, std::move(rows));
}

}  // namespace opscope::exporters
