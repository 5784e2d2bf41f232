#include "trace/replay/details/shape_records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/text.hpp"
#include "recording/format/value_records.hpp"
#include "trace/names/dtypes.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::trace {
namespace shape_records {
namespace {

using recording::NumberReader;
using recording::ValueTag;

std::string device_name(int64_t number) {
  const auto type = static_cast<size_t>(recording::device_type_of(number));
  const int64_t index = recording::device_index_of(number);
  const std::string name = type < kDeviceTypes.size() ? std::string(kDeviceTypes[type]) : fmt::format("device{}", type);
  return index < 0 ? name : fmt::format("{}:{}", name, index);
}

std::string dtype_name(int64_t number) {
  const auto index = static_cast<size_t>(number);
  return index < kDtypes.size() ? std::string(kDtypes[index].name) : fmt::format("dtype {}", number);
}

ValueTag next_tag(NumberReader& in) {
  const int64_t tag = in.next();
  if (tag < 0 || tag > static_cast<int64_t>(ValueTag::kContiguousTensor)) in.fail();
  return in.failed() ? ValueTag::kEnd : static_cast<ValueTag>(tag);
}

double next_real(NumberReader& in) {
  return std::bit_cast<double>(__builtin_bswap64(static_cast<uint64_t>(in.next())));
}

std::vector<int64_t> next_dimensions(NumberReader& in, size_t rank) {
  if (rank > in.left()) in.fail();
  std::vector<int64_t> numbers(in.failed() ? 0 : rank);
  for (int64_t& number : numbers) number = std::max(in.next(), Value::kUnknownSize);
  return numbers;
}

std::vector<int64_t> contiguous_strides(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> strides(sizes.size());
  uint64_t stride = 1;
  for (size_t at = sizes.size(); at-- > 0; stride *= static_cast<uint64_t>(sizes[at])) {
    strides[at] = static_cast<int64_t>(stride);
  }
  return strides;
}

Value next_tensor(NumberReader& in, ValueTag tag) {
  Value value;
  if (tag != ValueTag::kTensor && tag != ValueTag::kStridedTensor && tag != ValueTag::kContiguousTensor) return value;
  value.kind = Value::Kind::kTensor;
  value.dtype = dtype_name(in.next());
  value.device = device_name(in.next());
  const auto rank = static_cast<size_t>(in.next());
  value.sizes = next_dimensions(in, rank);
  if (tag == ValueTag::kStridedTensor) value.strides = next_dimensions(in, rank);
  if (tag == ValueTag::kContiguousTensor) value.strides = contiguous_strides(value.sizes);
  return value;
}

// Returns the scalar as Python prints it, or an empty string if the tag is not that of a scalar.
std::string next_scalar(NumberReader& in, ValueTag tag) {
  switch (tag) {
    case ValueTag::kInteger:
      return fmt::to_string(in.next());
    case ValueTag::kUnsigned:
      return fmt::to_string(static_cast<uint64_t>(in.next()));
    case ValueTag::kReal: {
      const double real = next_real(in);
      const std::string text = std::isnan(real) ? "nan" : fmt::format("{}", real);
      return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
    }
    case ValueTag::kComplex: {
      const double real = next_real(in);
      return fmt::format("({}{:+}j)", real, next_real(in));
    }
    case ValueTag::kFalse:
      return "False";
    case ValueTag::kTrue:
      return "True";
    case ValueTag::kSymbolic:
      return "?";
    default:
      return {};
  }
}

Value next_item(NumberReader& in, ValueTag tag) {
  Value value = next_tensor(in, tag);
  value.text = next_scalar(in, tag);
  if (!value.text.empty()) value.kind = Value::Kind::kScalar;
  return value;
}

constexpr std::string_view kLeftOutMark = "... and";

// Returns a placeholder for the `count` values that did not fit in the record.
Value left_out(int64_t count) {
  Value value;
  value.sizes = {Value::kUnknownSize};
  value.text = fmt::format("{} {} more", kLeftOutMark, count);
  return value;
}

Value next_list(NumberReader& in, ValueTag list) {
  Value value;
  value.kind = list == ValueTag::kTensorList ? Value::Kind::kTensorList : Value::Kind::kScalarList;
  std::vector<Value> items;
  for (ValueTag tag = next_tag(in); tag != ValueTag::kEnd; tag = next_tag(in)) items.push_back(next_item(in, tag));
  if (const int64_t more = in.next(); more > 0) value.text = items.emplace_back(left_out(more)).text;
  if (value.kind == Value::Kind::kTensorList) {
    value.tensors = std::move(items);
    return value;
  }
  value.text = "[";
  for (const Value& item : items) value.text.append(&item == items.data() ? "" : ", ").append(item.text);
  value.text += ']';
  return value;
}

// Returns an empty list if the record is damaged.
std::vector<Value> read_values(NumberReader in) {
  std::vector<Value> values;
  while (in.left() > 0) {
    const ValueTag tag = next_tag(in);
    const bool is_list = tag == ValueTag::kTensorList || tag == ValueTag::kScalarList;
    values.push_back(is_list ? next_list(in, tag) : tag == ValueTag::kEnd ? left_out(in.next()) : next_item(in, tag));
  }
  if (in.failed()) values.clear();
  return values;
}

}  // namespace
}  // namespace shape_records

const ShapeRecords::Known& ShapeRecords::values_in(std::string_view bytes) {
  constexpr size_t kBudgetBytes = 4 << 20;
  key_ = bytes;
  if (const auto found = known_.find(key_); found != known_.end()) return found->second;
  if (known_bytes_ > kBudgetBytes) {
    known_.clear();
    known_bytes_ = 0;
  }
  auto values = std::make_shared<const std::vector<Value>>(shape_records::read_values(recording::NumberReader(bytes)));
  known_bytes_ += (1 + values->capacity()) * sizeof(Value) + bytes.size() * 2 * sizeof(int64_t);
  for (const Value& value : *values) known_bytes_ += value.tensors.capacity() * sizeof(Value);
  const bool is_cut = std::ranges::any_of(
      *values, [](const Value& value) { return mentions(value.text, shape_records::kLeftOutMark); });
  return known_[key_] = {std::move(values), is_cut};
}

void ShapeRecords::read(bool are_inputs, std::string_view bytes, SpanContext& context) {
  std::span<const Value>& shown = are_inputs ? context.details.inputs : context.details.outputs;
  SharedValues& kept = are_inputs ? context.inputs : context.outputs;
  // Ignore a second record for the same span: replacing the values would free memory that a sink may still point to.
  if ((kept && !kept->empty()) || bytes.size() > recording::kMaxRecordBytes) return;
  const Known& known = values_in(bytes);
  cut_records_ += known.is_cut ? 1 : 0;
  kept = known.values;
  shown = *kept;
}

void read_allocation(const recording::Record& record, const Track& track, int64_t ns, PythonRecords& python,
                     Sink& sink) {
  constexpr int64_t kMaxBytes = int64_t{1} << 56;
  recording::NumberReader in(record.bytes());
  const int64_t number = in.next();
  Allocation allocation{{}, ns, static_cast<uint64_t>(in.next()), in.next(), in.next(), in.next()};
  if (in.failed() || number < 0 || allocation.bytes < -kMaxBytes || allocation.bytes > kMaxBytes) return;
  if (static_cast<uint64_t>(allocation.live_bytes | allocation.reserved_bytes) > kMaxBytes) return;
  allocation.follows_pause = (in.next() & recording::kFollowsPause) != 0;
  if (in.left() > 0) allocation.stack = python.read_stack(static_cast<recording::NameId>(in.next()));
  const std::string device = shape_records::device_name(number);
  allocation.device = device;
  sink.allocation(track, allocation);
}

}  // namespace opscope::trace
