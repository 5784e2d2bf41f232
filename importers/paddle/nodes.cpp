#include "importers/paddle/nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/json_string.hpp"
#include "importers/json/scanner.hpp"
#include "importers/limits.hpp"
#include "trace/names/foreign_names.hpp"
#include "trace/names/paddle_schema.hpp"

namespace opscope::importers {
namespace paddle {
namespace {

using namespace trace::paddle;
constexpr int64_t kFirstReservationType = 2;

// Each row has Paddle's two spellings of a dtype, and then torch.profiler's.
constexpr std::array<std::array<std::string_view, 3>, 10> kDtypes{{{"FP32", "float32", "float"},
                                                                   {"FP64", "float64", "double"},
                                                                   {"FP16", "float16", "c10::Half"},
                                                                   {"BF16", "bfloat16", "c10::BFloat16"},
                                                                   {"INT64", "int64", "long int"},
                                                                   {"INT32", "int32", "int"},
                                                                   {"INT16", "int16", "short int"},
                                                                   {"INT8", "int8", "signed char"},
                                                                   {"UINT8", "uint8", "unsigned char"},
                                                                   {"BOOL", "bool", "bool"}}};

std::string type_name(int64_t type) {
  const auto index = static_cast<size_t>(type);
  return index < kEventTypes.size() ? std::string(kEventTypes[index]) : fmt::format("type {}", type);
}

std::string_view torch_dtype(std::string_view dtype) {
  for (const auto& [short_name, long_name, torch_name] : kDtypes) {
    if (dtype == short_name || dtype == long_name) return torch_name;
  }
  return dtype;
}

bool is_time(int64_t ns) { return ns >= 0 && ns <= kLatestNs; }

void append_item(std::string& list, std::string_view item) { list.append(list.empty() ? "" : ", ").append(item); }

// Returns an input's shape as JSON. An input that holds no tensor or several becomes a list of shapes.
std::string sizes_of(const ProtoView& input) {
  std::string shapes;
  size_t count = 0;
  input.for_each_message(MapField::kItems, [&](const ProtoView& shape) {
    std::string sizes;
    shape.for_each_integer(MapField::kItems, [&](int64_t size) { append_item(sizes, std::to_string(size)); });
    append_item(shapes, "[" + sizes + "]");
    ++count;
  });
  return count == 1 ? shapes : "[" + shapes + "]";
}

void add_inputs(ArgumentStore& arguments, const ProtoView& shapes, const ProtoView& dtypes) {
  std::vector<std::string_view> keys;
  std::map<std::string_view, std::string_view> dtype_by_key;
  size_t index = 0;
  dtypes.for_each_text(MapField::kKeys, [&](std::string_view key) { keys.push_back(key); });
  dtypes.for_each_message(MapField::kValues, [&](const ProtoView& list) {
    if (index < keys.size()) dtype_by_key[keys[index++]] = torch_dtype(list.text(MapField::kItems));
  });
  std::string names;
  std::string types;
  std::string sizes;
  shapes.for_each_text(MapField::kKeys, [&](std::string_view key) {
    append_item(names, json_string(key));
    append_item(types, json_string(dtype_by_key[key]));
    if (types.size() > kMaxStringBytes) throw std::length_error("too many inputs to an operator");
  });
  shapes.for_each_message(MapField::kValues, [&](const ProtoView& input) { append_item(sizes, sizes_of(input)); });
  if (names.empty()) return;
  arguments.add_json("Input names", "[" + names + "]");
  arguments.add_json("Input Dims", "[" + sizes + "]");
  arguments.add_json("Input type", "[" + types + "]");
}

void add_supplement(ArgumentStore& arguments, const ProtoView& supplement, std::string_view span_name) {
  add_inputs(arguments, supplement.message(SupplementField::kShapes), supplement.message(SupplementField::kDtypes));
  const std::string_view type = supplement.text(SupplementField::kType);
  if (!type.empty() && type != span_name) arguments.add_string("op type", type);
  if (const auto stack = supplement.text(SupplementField::kStack); !stack.empty())
    arguments.add_string("Call stack", stack);
  if (const int64_t id = supplement.integer(SupplementField::kId); id != 0) arguments.add_integer("op id", id);
}

void add_kernel_info(ArgumentStore& arguments, const ProtoView& info) {
  const auto triple = [&](uint32_t first) {
    return fmt::format("[{}, {}, {}]", info.integer(first), info.integer(first + 1), info.integer(first + 2));
  };
  arguments.add_json("grid", triple(KernelField::kGrid));
  arguments.add_json("block", triple(KernelField::kBlock));
  const int64_t dynamic_bytes = static_cast<uint32_t>(info.integer(KernelField::kDynamicShared));
  arguments.add_integer("shared memory",
                        dynamic_bytes + static_cast<uint32_t>(info.integer(KernelField::kStaticShared)));
  arguments.add_integer("dynamic shared memory", dynamic_bytes);
  uint32_t field = KernelField::kStaticShared;
  for (const char* key :
       {"registers per thread", "local memory per thread", "local memory total", "queued", "submitted", "completed"}) {
    arguments.add_integer(key, info.integer(++field));
  }
  const auto add_real = [&](std::string_view key, float value) {
    if (std::isfinite(value)) arguments.add_real(key, value);
  };
  add_real("blocks per SM", info.real(KernelField::kBlocksPerSm));
  add_real("warps per SM", info.real(KernelField::kWarpsPerSm));
  add_real("est. achieved occupancy %", info.real(KernelField::kOccupancy) * 100);
}

void add_work_info(ArgumentStore& arguments, const ProtoView& work) {
  if (!work.text(WorkField::kKernel).empty()) {
    add_kernel_info(arguments, work.message(WorkField::kKernel));
  } else if (!work.text(WorkField::kCopy).empty()) {
    const ProtoView info = work.message(WorkField::kCopy);
    arguments.add_integer("bytes", info.integer(1));
    arguments.add_string("copy kind", info.text(2));
    arguments.add_string("source kind", info.text(3));
    arguments.add_string("destination kind", info.text(4));
  } else if (!work.text(WorkField::kMemset).empty()) {
    const ProtoView info = work.message(WorkField::kMemset);
    arguments.add_integer("bytes", info.integer(1));
    arguments.add_string("memory kind", info.text(2));
    arguments.add_integer("value", info.integer(3));
  }
}

uint32_t row_at(EventTable& table, int64_t pid, int64_t tid) {
  return table.row(fmt::format_int(pid).c_str(), fmt::format_int(tid).c_str());
}

// Adds a span, whose arguments are those added to `table.arguments` since the last event.
void add_span(EventTable& table, uint32_t row, uint32_t name, int64_t begin_ns, int64_t end_ns) {
  Event span{begin_ns, end_ns, name, table.arguments.finish()};
  span.cut = end_ns < begin_ns || !is_time(end_ns);
  if (span.cut) span.end_ns = begin_ns;
  if (is_time(begin_ns)) {
    table.add(row, span);
  } else {
    ++table.file_info.dropped.damaged;
  }
}

// Adds a kernel, copy or memset, and returns the row of its stream.
uint32_t add_work(EventTable& table, const ProtoView& work, int64_t pid) {
  add_work_info(table.arguments, work);
  table.arguments.add_integer("device", work.integer(WorkField::kDevice));
  table.arguments.add_integer("context", work.integer(WorkField::kContext));
  table.arguments.add_integer("stream", work.integer(WorkField::kStream));
  table.arguments.add_integer("correlation", work.integer(WorkField::kCorrelation));
  const uint32_t row = table.row(fmt::format("device {} of {}", work.integer(WorkField::kDevice), pid),
                                 fmt::format("stream {}", work.integer(WorkField::kStream)));
  add_span(table, row, table.name(type_name(work.integer(WorkField::kType)), work.text(WorkField::kName)),
           work.integer(WorkField::kStart), work.integer(WorkField::kEnd));
  return row;
}

void add_call(EventTable& table, const ProtoView& node) {
  const ProtoView call = node.message(LeafField::kEvent);
  const uint32_t row = row_at(table, call.integer(CallField::kPid), call.integer(CallField::kTid));
  if (call.text(CallField::kName) != trace::kOwnLaunchName) {
    table.arguments.add_integer("cbid", call.integer(CallField::kCallback));
    table.arguments.add_integer("correlation", call.integer(CallField::kCorrelation));
    add_span(table, row, table.name("CudaRuntime", call.text(CallField::kName)), call.integer(CallField::kStart),
             call.integer(CallField::kEnd));
  }
  node.for_each_message(LeafField::kDeviceNodes, [&](const ProtoView& leaf) {
    const ProtoView work = leaf.message(LeafField::kEvent);
    const int64_t arrow = table.next_order();
    table.rows[add_work(table, work, call.integer(CallField::kPid))].launch_ends.push_back(
        {work.integer(WorkField::kStart), arrow});
    table.rows[row].launch_starts.push_back({call.integer(CallField::kStart), arrow});
  });
}

// A reservation becomes a counter and not an allocation. Tensors are allocated out of reserved memory, so it would
// otherwise count twice.
void add_memory(EventTable& table, const ProtoView& memory) {
  const int64_t ns = memory.integer(MemoryField::kTime);
  if (!is_time(ns)) return;
  const std::string_view place = memory.text(MemoryField::kPlace);
  Event event{ns, ns};
  if (memory.integer(MemoryField::kType) >= kFirstReservationType) {
    event.kind = Event::Kind::kCounter;
    event.name = table.name("", fmt::format("reserved on {}", place));
    table.arguments.add_integer("bytes", memory.integer(MemoryField::kReserved));
  } else {
    event.kind = Event::Kind::kAllocation;
    event.name = table.name("", "[memory]");
    table.arguments.add_string("place", place);
    table.arguments.add_integer("addr", memory.integer(MemoryField::kAddress));
    table.arguments.add_integer("increase_bytes", memory.integer(MemoryField::kBytes));
    table.arguments.add_integer("current_allocated", memory.integer(MemoryField::kLive));
    table.arguments.add_integer("current_reserved", memory.integer(MemoryField::kReserved));
  }
  event.arguments = table.arguments.finish();
  table.add(row_at(table, memory.integer(MemoryField::kPid), memory.integer(MemoryField::kTid)), event);
  for (const auto& [kind, field] :
       {std::pair("allocated", MemoryField::kPeakLive), {"reserved", MemoryField::kPeakReserved}}) {
    std::string& peak = table.file_info.metadata[fmt::format("peak bytes {} on {}", kind, place)];
    peak = std::to_string(std::max(memory.integer(field), parse_integer(peak).value_or(0)));
  }
}

}  // namespace
}  // namespace paddle

// Spans are nested by their times, as for every other format. That gives the same tree as the nodes' parent ids.
void add_paddle_node(EventTable& table, const ProtoView& node) {
  using namespace paddle;
  // A tree's root is not a span. It stands for the thread, and holds the events that happened outside any span.
  const ProtoView host = node.message(NodeField::kEvent);
  if (node.integer(NodeField::kParent) >= 0 || host.text(HostField::kName) != kRootName) {
    add_supplement(table.arguments, node.message(NodeField::kSupplements).message(LeafField::kEvent),
                   host.text(HostField::kName));
    add_span(table, row_at(table, host.integer(HostField::kPid), host.integer(HostField::kTid)),
             table.name(type_name(host.integer(HostField::kType)), host.text(HostField::kName)),
             host.integer(HostField::kStart), host.integer(HostField::kEnd));
  }
  node.for_each_message(NodeField::kCalls, [&](const ProtoView& call) { add_call(table, call); });
  node.for_each_message(NodeField::kMemory,
                        [&](const ProtoView& leaf) { add_memory(table, leaf.message(LeafField::kEvent)); });
}

}  // namespace opscope::importers
