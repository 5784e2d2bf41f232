#include "exporters/formats/paddle_messages.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "exporters/formats/common/span_args.hpp"
#include "trace/names/foreign_names.hpp"
#include "trace/names/paddle_schema.hpp"

// Where a message's fields are written by number, the comment above it names them in order.
namespace opscope::exporters::paddle {
namespace {

using namespace trace::paddle;
using trace::Category;
using Arguments = std::span<const trace::Argument>;

size_t event_type(std::string_view name) {
  const auto number = static_cast<size_t>(std::ranges::find(kEventTypes, name) - kEventTypes.begin());
  return number < kCommonEventTypes ? number : event_type("UserDefined");
}

std::string_view host_type_of(const trace::Span& span) {
  switch (span.name.category) {
    case Category::kOperator:
      return "Operator";
    case Category::kPython:
      return "PythonOp";
    case Category::kScope:
      if (trace::names_step_span(span.name.text)) return "ProfileStep";
      return span.details.collective != nullptr ? "Communication" : "PythonUserDefined";
    default:
      return span.name.other_category;
  }
}

uint64_t wall_ns(const Place& place, int64_t ns) {
  return static_cast<uint64_t>(place.start_wall_ns) + static_cast<uint64_t>(ns);
}

int64_t integer_in(Arguments arguments, std::string_view key) {
  const auto* integer = find_argument<int64_t>(arguments, key);
  return integer != nullptr ? *integer : 0;
}

double real_in(Arguments arguments, std::string_view key) {
  const auto* real = find_argument<double>(arguments, key);
  return real != nullptr ? *real : static_cast<double>(integer_in(arguments, key));
}

std::string_view text_in(Arguments arguments, std::string_view key, std::string_view otherwise) {
  const auto* text = find_argument<std::string>(arguments, key);
  return text != nullptr ? std::string_view(*text) : otherwise;
}

// Adds three consecutive fields (x, y and z) from an argument such as [8, 1, 1].
void add_dimensions(ProtoMessage& info, uint32_t first_field, Arguments arguments, std::string_view key) {
  const auto* json = find_argument<trace::JsonText>(arguments, key);
  std::string_view text = json != nullptr ? std::string_view(json->text) : "";
  for (uint32_t field = first_field; field < first_field + 3; ++field) {
    text.remove_prefix(std::min(text.size(), text.find_first_of("0123456789")));
    uint32_t size = 0;
    text = {std::from_chars(text.begin(), text.end(), size).ptr, text.end()};
    info.number(field, size);
  }
}

// Fields: block, grid, dynamic and static shared memory, registers, local memory per thread and in total, the times
// when the kernel was queued, submitted and completed, blocks and warps per SM, and occupancy.
ProtoMessage kernel_info(Arguments arguments) {
  ProtoMessage info;
  add_dimensions(info, 1, arguments, "block");
  add_dimensions(info, 4, arguments, "grid");
  const int64_t dynamic_bytes = integer_in(arguments, "dynamic shared memory");
  const int64_t local_bytes =
      std::max(integer_in(arguments, "local memory"), integer_in(arguments, "local memory total"));
  return info.number(7, dynamic_bytes)
      .number(8, std::max(integer_in(arguments, "shared memory"), dynamic_bytes) - dynamic_bytes)
      .number(9, integer_in(arguments, "registers per thread"))
      .number(10, integer_in(arguments, "local memory per thread"))
      .number(11, std::min<int64_t>(local_bytes, std::numeric_limits<uint32_t>::max()))
      .number(12, integer_in(arguments, "queued"))
      .number(13, integer_in(arguments, "submitted"))
      .number(14, integer_in(arguments, "completed"))
      .float32(15, real_in(arguments, "blocks per SM"))
      .float32(16, real_in(arguments, "warps per SM"))
      .float32(17, real_in(arguments, "est. achieved occupancy %") / 100);
}

std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t start = text.find(before);
  if (start == std::string_view::npos) return "";
  text.remove_prefix(start + before.size());
  return text.substr(0, text.find(after));
}

// Fields: bytes, kind of copy, kind of source and kind of destination. A kind that is not among the arguments is taken
// from the name, as in "Memcpy HtoD (Pinned -> Device)".
ProtoMessage copy_info(std::string_view name, Arguments arguments) {
  return ProtoMessage()
      .number(1, integer_in(arguments, "bytes"))
      .text(2, text_in(arguments, "copy kind", between(name, "Memcpy ", " ")))
      .text(3, text_in(arguments, "source kind", between(name, "(", " ->")))
      .text(4, text_in(arguments, "destination kind", between(name, "-> ", ")")));
}

// Fields: bytes, kind of memory, and the value that was set.
ProtoMessage memset_info(std::string_view name, Arguments arguments) {
  return ProtoMessage()
      .number(1, integer_in(arguments, "bytes"))
      .text(2, text_in(arguments, "memory kind", between(name, "(", ")")))
      .number(3, integer_in(arguments, "value"));
}

std::span<const trace::Value> tensors_of(const trace::Value& value) {
  if (value.kind == trace::Value::Kind::kTensor) return {&value, 1};
  return value.tensors;
}

}  // namespace

ProtoMessage root_event() {
  auto event = ProtoMessage().text(HostField::kName, kRootName).number(HostField::kType, event_type("UserDefined"));
  return event.number(HostField::kStart, 0)
      .number(HostField::kEnd, ~uint64_t{0})
      .number(HostField::kPid, 0)
      .number(HostField::kTid, 0);
}

ProtoMessage host_event(const Place& place, const trace::Span& span) {
  auto event =
      ProtoMessage().text(HostField::kName, span.name.text).number(HostField::kType, event_type(host_type_of(span)));
  event.number(HostField::kStart, wall_ns(place, span.begin_ns)).number(HostField::kEnd, wall_ns(place, span.end_ns));
  return event.number(HostField::kPid, place.pid).number(HostField::kTid, place.tid);
}

ProtoMessage runtime_event(const Place& place, const trace::Span& span, uint32_t correlation) {
  auto event = ProtoMessage().text(CallField::kName, span.name.text);
  event.number(CallField::kStart, wall_ns(place, span.begin_ns)).number(CallField::kEnd, wall_ns(place, span.end_ns));
  event.number(CallField::kPid, place.pid).number(CallField::kTid, place.tid);
  return event.number(CallField::kCorrelation, correlation)
      .number(CallField::kCallback, integer_in(span.details.arguments, "cbid"));
}

ProtoMessage device_event(const Place& place, const trace::Track& track, const trace::Span& span,
                          uint32_t correlation) {
  const Arguments arguments = span.details.arguments;
  const std::string& name = span.name.text;
  const auto common = [&](std::string_view type) {
    auto event = ProtoMessage().text(WorkField::kName, name).number(WorkField::kType, event_type(type));
    event.number(WorkField::kStart, wall_ns(place, span.begin_ns)).number(WorkField::kEnd, wall_ns(place, span.end_ns));
    event.number(WorkField::kDevice, track.device).number(WorkField::kContext, integer_in(arguments, "context"));
    return event.number(WorkField::kStream, track.stream).number(WorkField::kCorrelation, correlation);
  };
  if (span.name.category == Category::kCopy)
    return common("Memcpy").message(WorkField::kCopy, copy_info(name, arguments));
  if (span.name.category == Category::kMemset)
    return common("Memset").message(WorkField::kMemset, memset_info(name, arguments));
  return common("Kernel").message(WorkField::kKernel, kernel_info(arguments));
}

// Shapes and dtypes are maps, each stored as a list of keys and a list of values. Paddle sorts them by key, so the
// number in a key is padded with zeros.
ProtoMessage supplement_event(const Place& place, const trace::Span& span, std::string_view call_stack) {
  ProtoMessage shapes;
  ProtoMessage dtypes;
  for (size_t index = 0; index < span.details.inputs.size(); ++index) {
    ProtoMessage its_shapes;
    ProtoMessage its_dtypes;
    for (const trace::Value& tensor : tensors_of(span.details.inputs[index])) {
      ProtoMessage shape;
      for (const int64_t size : tensor.sizes) shape.number(MapField::kItems, size);
      its_shapes.message(MapField::kItems, shape);
      its_dtypes.text(MapField::kItems, tensor.dtype);
    }
    const std::string key = fmt::format("input {:02}", index);
    shapes.text(MapField::kKeys, key).message(MapField::kValues, its_shapes);
    dtypes.text(MapField::kKeys, key).message(MapField::kValues, its_dtypes);
  }
  auto event = ProtoMessage()
                   .number(SupplementField::kTime, wall_ns(place, span.begin_ns))
                   .text(SupplementField::kType, span.name.text);
  event.number(SupplementField::kPid, place.pid).number(SupplementField::kTid, place.tid);
  return event.message(SupplementField::kShapes, shapes)
      .message(SupplementField::kDtypes, dtypes)
      .text(SupplementField::kStack, call_stack)
      .number(SupplementField::kId, 0);
}

ProtoMessage memory_event(const Place& place, const trace::Allocation& allocation) {
  std::string device(allocation.device);
  if (device.starts_with("cuda")) device.replace(0, 4, "gpu");
  auto event = ProtoMessage()
                   .number(MemoryField::kTime, wall_ns(place, allocation.ns))
                   .number(MemoryField::kType, allocation.bytes < 0);
  event.number(MemoryField::kAddress, allocation.address)
      .number(MemoryField::kPid, place.pid)
      .number(MemoryField::kTid, place.tid)
      .number(MemoryField::kBytes, allocation.bytes);
  event.text(MemoryField::kPlace, fmt::format("Place({})", device));
  return event.number(MemoryField::kLive, std::max<int64_t>(allocation.live_bytes, 0))
      .number(MemoryField::kReserved, allocation.reserved_bytes);
}

void add_peaks(ProtoMessage& memory_event, int64_t live_bytes, int64_t reserved_bytes) {
  memory_event.number(MemoryField::kPeakLive, live_bytes).number(MemoryField::kPeakReserved, reserved_bytes);
}

// Fields: id, name, and then those of kDeviceProperties.
ProtoMessage device_property(uint32_t device, const std::vector<trace::Argument>& properties) {
  auto message = ProtoMessage().number(1, device).text(2, text_in(properties, "name", ""));
  uint32_t field = 3;
  for (const char* key : kDeviceProperties) {
    message.number(field++, integer_in(properties, key));
  }
  return message;
}

}  // namespace opscope::exporters::paddle
