#include "importers/table/details_pool.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "importers/json/value.hpp"
#include "importers/limits.hpp"

namespace opscope::importers {
namespace {

using trace::Value;

// Kineto gives an operator's inputs as parallel lists, each with one item per input.
struct ValueLists {
  JsonValue sizes;
  JsonValue types;
  JsonValue strides;
  JsonValue texts;
  JsonValue devices;
};

JsonValue* list_for(Key key, ValueLists& inputs, ValueLists& outputs) {
  if (key == Key::kInputDims || key == Key::kOldInputDims) return &inputs.sizes;
  if (key == Key::kInputTypes) return &inputs.types;
  if (key == Key::kInputStrides) return &inputs.strides;
  if (key == Key::kConcreteInputs) return &inputs.texts;
  if (key == Key::kInputDevices) return &inputs.devices;
  if (key == Key::kOutputDims) return &outputs.sizes;
  return key == Key::kOutputTypes ? &outputs.types : nullptr;
}

// If the field holds a Python stack or a module, stores it in `parsed` and returns true. Returns false if it should
// stay an ordinary argument, like TorchScript's "Module Hierarchy", which is not a module's path.
bool take_context(const Field& field, ParsedDetails& parsed) {
  if (field.key == Key::kCallFrom) parsed.call_from = field.text;
  std::string* const place = field.key == Key::kCallStack && mentions(field.text, "): ") && !mentions(field.text, "\n")
                                 ? &parsed.call_stack
                             : field.key == Key::kModule && !mentions(field.text, "::") ? &parsed.module
                             : field.key == Key::kModuleType                            ? &parsed.module_type
                                                                                        : nullptr;
  if (place != nullptr) *place = field.text;
  return place != nullptr;
}

std::vector<int64_t> integers_in(const JsonValue& list) {
  std::vector<int64_t> numbers;
  numbers.reserve(list.items.size());
  for (const JsonValue& item : list.items) numbers.push_back(item.integer().value_or(Value::kUnknownSize));
  return numbers;
}

Value tensor_of(const JsonValue& sizes, const JsonValue& strides, const std::string& type) {
  Value value;
  value.kind = Value::Kind::kTensor;
  value.dtype = type;
  value.sizes = integers_in(sizes);
  value.strides = integers_in(strides);
  return value;
}

Value value_at(const ValueLists& lists, size_t index) {
  const JsonValue& sizes = lists.sizes.at(index);
  const JsonValue& strides = lists.strides.at(index);
  const std::string& type = lists.types.at(index).text;
  Value value;
  if (type == "TensorList" || sizes.at(0).kind == JsonValue::Kind::kArray) {
    value.kind = Value::Kind::kTensorList;
    for (size_t at = 0; at < sizes.items.size(); ++at) {
      value.tensors.push_back(tensor_of(sizes.at(at), strides.at(at), type == "TensorList" ? "" : type));
    }
  } else if (type == "Scalar" || type == "ScalarList") {
    value.kind = type == "Scalar" ? Value::Kind::kScalar : Value::Kind::kScalarList;
  } else if (!sizes.items.empty() || (!type.empty() && type != "GenericList")) {
    value = tensor_of(sizes, strides, type);
  }
  value.text = lists.texts.at(index).text;
  value.device = lists.devices.at(index).text;
  return value;
}

std::vector<Value> values_of(const ValueLists& lists) {
  std::vector<Value> values(std::max({lists.sizes.items.size(), lists.types.items.size(), lists.texts.items.size()}));
  for (size_t index = 0; index < values.size(); ++index) values[index] = value_at(lists, index);
  return values;
}

bool is_list_within_limit(std::string_view text) { return text.starts_with('[') && text.size() <= kMaxValueListBytes; }

bool is_in_details(const Field& field) {
  return field.kind == Field::Kind::kInteger && (field.key == Key::kCorrelation || field.key == Key::kSequenceNumber);
}

}  // namespace

std::unique_ptr<ParsedDetails> DetailsPool::parse(Arguments arguments) const {
  auto parsed = std::make_unique<ParsedDetails>();
  parsed->pattern = store_.pattern_of(arguments);
  size_t fields = 0;
  store_.for_each(arguments, [&](const Field& /*field*/) { ++fields; });
  parsed->arguments.reserve(fields);  // `numbers` points into this vector, so it must not reallocate.

  ValueLists inputs;
  ValueLists outputs;
  store_.for_each(arguments, [&](const Field& field) {
    std::string key(store_.text_of(field.key));
    if (is_in_details(field)) {
      parsed->numbers.push_back(nullptr);
    } else if (field.is_number()) {
      parsed->numbers.push_back(&parsed->arguments.emplace_back(trace::Argument{std::move(key), {}}));
    } else if (field.kind == Field::Kind::kString) {
      if (!take_context(field, *parsed)) parsed->arguments.push_back({std::move(key), std::string(field.text)});
    } else if ((field.key == Key::kCut || field.key == Key::kBackward) && field.text == "true") {
      (field.key == Key::kCut ? parsed->cut : parsed->backward) = true;
    } else if (JsonValue* list = list_for(field.key, inputs, outputs);
               list != nullptr && is_list_within_limit(field.text)) {
      *list = json_from(field.text);
    } else if (field.text != "null") {
      parsed->arguments.push_back(json_from(field.text).as_argument(std::move(key)));
    }
  });
  parsed->inputs = values_of(inputs);
  parsed->outputs = values_of(outputs);
  return parsed;
}

std::unique_ptr<ParsedDetails> DetailsPool::take(Arguments arguments) {
  const uint32_t pattern = store_.pattern_of(arguments);
  Slot& slot = idle_[pattern % kSlots];
  std::unique_ptr<ParsedDetails> parsed;
  if (slot.first && slot.first->pattern == pattern) {
    parsed = std::move(slot.first);
    slot = {std::move(parsed->next_idle), slot.count - 1};
  } else {
    parsed = parse(arguments);
  }

  trace::Details& details = parsed->details = {};
  details.inputs = parsed->inputs;
  details.outputs = parsed->outputs;
  details.backward = parsed->backward;
  details.arguments = parsed->arguments;
  auto place = parsed->numbers.begin();
  store_.for_each(arguments, [&](const Field& field) {
    if (!field.is_number()) return;
    trace::Argument* const argument = *place++;
    if (argument != nullptr && field.kind == Field::Kind::kReal) {
      argument->value = field.real();
    } else if (argument != nullptr) {
      argument->value = field.integer;
      if (field.key == Key::kForwardThread) details.backward |= field.integer > 0;
    } else if (field.key == Key::kCorrelation) {
      details.correlation = static_cast<uint64_t>(field.integer);
    } else if (field.integer >= 0) {
      details.sequence_number = field.integer;
    }
  });
  return parsed;
}

void DetailsPool::give_back(std::unique_ptr<ParsedDetails> parsed) {
  // These bound the pool's memory, whatever the file holds.
  constexpr size_t kMaxPerSlot = 64;
  constexpr size_t kMaxParts = 256;
  if (parsed->inputs.size() + parsed->arguments.size() > kMaxParts) return;
  Slot& slot = idle_[parsed->pattern % kSlots];
  if (slot.first && slot.first->pattern != parsed->pattern) slot = {};
  if (slot.count == kMaxPerSlot) return;
  parsed->next_idle = std::move(slot.first);
  slot = {std::move(parsed), slot.count + 1};
}

}  // namespace opscope::importers
