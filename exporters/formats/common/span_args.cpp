#include "exporters/formats/common/span_args.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace opscope::exporters {
namespace {

using trace::Value;

template <typename Items, typename Append>
void append_json_list(std::string& out, const Items& items, Append append) {
  out += '[';
  for (const auto& item : items) {
    if (&item != items.data()) out += ',';
    append(item);
  }
  out += ']';
}

void append_dimensions(std::string& out, std::span<const Value> values, std::vector<int64_t> Value::*dimensions) {
  append_json_list(out, values, [&](const Value& value) {
    if (value.kind == Value::Kind::kTensorList) {
      append_dimensions(out, value.tensors, dimensions);
    } else {
      append_json_list(out, value.*dimensions, [&](int64_t size) { out += fmt::format_int(size).c_str(); });
    }
  });
}

std::string_view type_of_value(const Value& value) {
  switch (value.kind) {
    case Value::Kind::kTensorList:
      return "TensorList";
    case Value::Kind::kScalar:
      return "Scalar";
    case Value::Kind::kScalarList:
      return "ScalarList";
    default:
      return value.dtype;
  }
}

const std::string& device_of_value(const Value& value) {
  return value.device.empty() && !value.tensors.empty() ? value.tensors.front().device : value.device;
}

bool has_strides(const Value& value) {
  return !value.strides.empty() || std::any_of(value.tensors.begin(), value.tensors.end(), has_strides);
}

}  // namespace

void append_sizes_json(std::string& out, std::span<const Value> values) {
  append_dimensions(out, values, &Value::sizes);
}

void append_types_json(std::string& out, std::span<const Value> values) {
  append_json_list(out, values, [&](const Value& value) { append_json_string(out, type_of_value(value)); });
}

const std::string& StackTexts::of(const trace::Frame& innermost) {
  constexpr size_t kMaxKept = 1 << 13;
  if (texts_.size() > kMaxKept) texts_.clear();
  const auto [entry, is_new] = texts_.try_emplace(&innermost);
  for (const trace::Frame* frame = &innermost; is_new && frame != nullptr; frame = frame->caller) {
    entry->second += fmt::format("{}({}): {};", frame->file, frame->line, frame->function);
  }
  return entry->second;
}

void SpanArgs::add_known_at_begin(const trace::Track& track, const trace::Details& details, bool with_stream) {
  claimed_.clear();
  if (track.kind == trace::Track::Kind::kStream) {
    // Keep the stream number as the input file spelt it, because other tools treat -1 and its unsigned form
    // differently.
    const auto* given = find_argument<int64_t>(details.arguments, "stream");
    add_integer(claim("device"), track.device);
    const std::string_view key = claim("stream");
    if (with_stream) add_integer(key, given != nullptr ? *given : track.stream);
  }
  if (details.correlation != 0) add_integer(claim("correlation"), static_cast<int64_t>(details.correlation));
  if (!details.inputs.empty()) add_inputs(details.inputs);
  add_context(details);
  if (details.collective != nullptr) add_collective(*details.collective);
  for (const trace::Argument& argument : details.arguments) {
    if (std::find(claimed_.begin(), claimed_.end(), argument.key) == claimed_.end()) add(argument);
  }
}

void SpanArgs::add_known_at_end(const trace::Span& span) {
  if (!span.details.outputs.empty()) {
    scratch_.clear();
    append_sizes_json(scratch_, span.details.outputs);
    add_json("Output Dims", scratch_);
    scratch_.clear();
    append_types_json(scratch_, span.details.outputs);
    add_json("Output type", scratch_);
  }
  if (span.cut) add_flag("cut", true);
}

// A forward operator's sequence number may not be known at its begin, so the end event carries it too.
void SpanArgs::add_to_end_event(const trace::Span& span) {
  const trace::Details& details = span.details;
  if (details.sequence_number && !details.backward) add_integer("Sequence number", *details.sequence_number);
  add_known_at_end(span);
}

void SpanArgs::add(const trace::Argument& argument) {
  const auto& [key, value] = argument;
  if (const auto* integer = std::get_if<int64_t>(&value)) add_integer(key, *integer);
  if (const auto* real = std::get_if<double>(&value)) add_real(key, *real);
  if (const auto* flag = std::get_if<bool>(&value)) add_flag(key, *flag);
  if (const auto* text = std::get_if<std::string>(&value)) add_text(key, *text);
  if (const auto* json = std::get_if<trace::JsonText>(&value)) add_json(key, json->text);
}

void SpanArgs::add_inputs(std::span<const Value> inputs) {
  const auto add_scratch = [&](std::string_view key) {
    add_json(claim(key), scratch_);
    scratch_.clear();
  };
  scratch_.clear();
  append_sizes_json(scratch_, inputs);
  add_scratch("Input Dims");
  append_types_json(scratch_, inputs);
  add_scratch("Input type");
  append_json_list(scratch_, inputs, [&](const Value& value) { append_json_string(scratch_, value.text); });
  add_scratch("Concrete Inputs");
  if (std::any_of(inputs.begin(), inputs.end(), has_strides)) {
    append_dimensions(scratch_, inputs, &Value::strides);
    add_scratch("Input Strides");
  }
  if (std::any_of(inputs.begin(), inputs.end(), [](const Value& value) { return !device_of_value(value).empty(); })) {
    append_json_list(scratch_, inputs,
                     [&](const Value& value) { append_json_string(scratch_, device_of_value(value)); });
    add_scratch("Input devices");
  }
}

void SpanArgs::add_context(const trace::Details& details) {
  if (details.sequence_number) add_integer(claim("Sequence number"), *details.sequence_number);
  if (!details.module.empty()) add_text(claim("Module Hierarchy"), details.module);
  if (!details.module_type.empty()) add_text(claim("Module type"), details.module_type);
  if (details.backward) add_flag(claim("Backward"), true);
  if (details.stack != nullptr) add_text(claim("Call stack"), stacks_.of(*details.stack));
}

void SpanArgs::add_collective(const trace::Collective& collective) {
  add_text(claim("Collective name"), collective.name);
  add_text(claim("Process Group Name"), collective.group);
  add_integer(claim("Collective bytes"), static_cast<int64_t>(collective.bytes));
  if (collective.sequence) add_integer(claim("Seq"), static_cast<int64_t>(*collective.sequence));
  if (collective.group_size != 0) add_integer(claim("Group size"), collective.group_size);
  if (!collective.ranks.empty()) {
    add_text(claim("Process Group Ranks"), fmt::format("[{}]", fmt::join(collective.ranks, ", ")));
  }
}

}  // namespace opscope::exporters
