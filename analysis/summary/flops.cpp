#include "analysis/summary/flops.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/text.hpp"
#include "trace/names/dtypes.hpp"

namespace opscope::analysis {
namespace flops {
namespace {

using trace::Value;
using Inputs = std::span<const Value>;
using Sizes = std::span<const int64_t>;

// Wide enough to be exact for any count that fits the result, and unable to overflow on a damaged file.
using Count = long double;

struct Counts {
  Count flops;
  Count bytes;
};

Count product(Sizes sizes) {
  Count count = 1;
  for (const int64_t size : sizes) count *= static_cast<Count>(size);
  return count;
}

Count element_bytes(const Value& tensor) {
  const auto found = std::find_if(trace::kDtypes.begin(), trace::kDtypes.end(),
                                  [&](const trace::Dtype& dtype) { return dtype.name == tensor.dtype; });
  return found != trace::kDtypes.end() ? found->size_bytes : 0;
}

// A broadcast dimension (stride 0) counts once, because its data is read once.
Count bytes_in(const Value& tensor) {
  Count bytes = tensor.kind == Value::Kind::kTensor ? element_bytes(tensor) : 0;
  for (size_t at = 0; at < tensor.sizes.size(); ++at) {
    const bool repeats = at < tensor.strides.size() && tensor.strides[at] == 0 && tensor.sizes[at] > 0;
    if (!repeats) bytes *= static_cast<Count>(std::max<int64_t>(tensor.sizes[at], 0));
  }
  return bytes;
}

Count bytes_in(Inputs inputs) {
  Count bytes = 0;
  for (const Value& input : inputs) bytes += bytes_in(input);
  return bytes;
}

Count whole_bytes(const Value& tensor) { return product(tensor.sizes) * element_bytes(tensor); }

// Whether the inputs from `first` are `count` tensors of known sizes. Meta tensors do not count: they compute nothing.
bool has_tensors(Inputs inputs, size_t first, size_t count, size_t least_rank) {
  const auto is_known = [&](const Value& value) {
    return value.kind == Value::Kind::kTensor && value.sizes.size() >= least_rank && value.device != "meta" &&
           std::all_of(value.sizes.begin(), value.sizes.end(), [](int64_t size) { return size >= 0; });
  };
  return inputs.size() >= first + count && std::ranges::all_of(inputs.subspan(first, count), is_known);
}

// Returns the integers in a scalar or a list, with booleans as 0 and 1. Returns none if any of them is unknown.
std::vector<int64_t> integers_in(const Value& value) {
  std::vector<int64_t> numbers;
  std::string_view text = value.text;
  for (size_t start = 0; (start = text.find_first_not_of("[], ")) != text.npos;) {
    text.remove_prefix(start);
    const std::string_view word = text.substr(0, text.find_first_of("], "));
    const auto number = parse_number<int64_t>(word == "True" ? "1" : (word == "False" ? "0" : word));
    if (!number) return {};
    numbers.push_back(*number);
    text.remove_prefix(word.size());
  }
  return numbers;
}

// The factors are the inputs `kLeft` and the next: matrices, batches of them, or vectors.
template <size_t kLeft, bool kSumsBatches = false>
std::optional<Counts> matrix_product(const trace::Details& details) {
  if (!has_tensors(details.inputs, kLeft, 2, 1)) return std::nullopt;
  const Value& left = details.inputs[kLeft];
  const Value& right = details.inputs[kLeft + 1];
  // A tensor without strides is sparse, and has no formula. The exception is a file whose profiler recorded neither
  // strides nor devices.
  const bool knows_strides = !left.strides.empty() || !right.strides.empty() || !left.device.empty();
  if (knows_strides && (left.strides.empty() || right.strides.empty())) return std::nullopt;

  const Count columns = right.sizes.size() > 1 ? product(Sizes(right.sizes).last(1)) : 1;
  const Sizes rows = Sizes(left.sizes).first(left.sizes.size() - 1);
  const Count results = product(kSumsBatches && !rows.empty() ? rows.last(1) : rows) * columns;
  const Count result_bytes = element_bytes(details.outputs.empty() ? left : details.outputs.front());
  return Counts{2 * product(left.sizes) * columns, bytes_in(details.inputs.first(kLeft + 2)) + results * result_bytes};
}

// Returns the number of elements in one channel of a convolution's result.
std::optional<Count> result_points(const trace::Details& details, bool transposed) {
  const Sizes image = Sizes(details.inputs[0].sizes).subspan(2);
  const Sizes kernel = Sizes(details.inputs[1].sizes).subspan(2);
  Count points = 1;
  for (size_t axis = 0; axis < image.size(); ++axis) {
    std::array<Count, 4> settings{};
    for (size_t index = 0; const size_t input : {3U, 4U, 5U, 7U}) {
      const std::vector<int64_t> numbers = integers_in(details.inputs[input]);
      if (numbers.size() != 1 && numbers.size() != image.size()) return std::nullopt;
      settings[index++] = static_cast<Count>(numbers[axis % numbers.size()]);
    }
    const auto [stride, padding, dilation, output_padding] = settings;
    if (stride < 1) return std::nullopt;
    const auto size = static_cast<Count>(image[axis]);
    const Count reach = dilation * static_cast<Count>(kernel[axis] - 1) + 1;
    points *= transposed ? (size - 1) * stride - 2 * padding + reach + output_padding
                         : std::floor((size + 2 * padding - reach) / stride) + 1;
  }
  return points;
}

// Inputs: image, weight, bias, stride, padding, dilation, transposed, output padding, groups.
std::optional<Counts> convolution(const trace::Details& details) {
  const Inputs inputs = details.inputs;
  if (inputs.size() < 9 || !has_tensors(inputs, 0, 2, 3)) return std::nullopt;
  const Sizes image = inputs[0].sizes;
  const Sizes weight = inputs[1].sizes;
  const std::vector<int64_t> transposed = integers_in(inputs[6]);
  const std::vector<int64_t> groups = integers_in(inputs[8]);
  if (image.size() != weight.size() || transposed.empty() || groups.empty()) return std::nullopt;
  const std::optional<Count> points = result_points(details, transposed[0] != 0);
  if (!points) return std::nullopt;

  // Each weight is multiplied once per point of the narrow side: the result, or the image if the convolution is
  // transposed.
  const Count batch = product(image.first(1));
  const Count narrow_points = transposed[0] != 0 ? product(image.subspan(2)) : *points;
  const Count channels =
      transposed[0] != 0 ? product(weight.subspan(1, 1)) * product(groups) : product(weight.first(1));
  return Counts{2 * batch * narrow_points * product(weight),
                bytes_in(inputs.first(3)) + batch * channels * *points * element_bytes(inputs[0])};
}

// Inputs: the result's gradient, image, weight, bias sizes, the six settings, and which gradients are wanted.
std::optional<Counts> convolution_backward(const trace::Details& details) {
  const Inputs inputs = details.inputs;
  if (inputs.size() < 11 || !has_tensors(inputs, 0, 3, 3)) return std::nullopt;
  const std::vector<int64_t> transposed = integers_in(inputs[7]);
  const std::vector<int64_t> wanted = integers_in(inputs[10]);
  if (transposed.empty() || wanted.size() != 3) return std::nullopt;

  const Sizes narrow = inputs[transposed[0] != 0 ? 1 : 0].sizes;
  const Count forward = 2 * product(narrow.first(1)) * product(narrow.subspan(2)) * product(inputs[2].sizes);
  Counts counts{0, bytes_in(inputs[0])};
  if (wanted[0] != 0) counts = {counts.flops + forward, counts.bytes + bytes_in(inputs[2]) + whole_bytes(inputs[1])};
  if (wanted[1] != 0) counts = {counts.flops + forward, counts.bytes + bytes_in(inputs[1]) + whole_bytes(inputs[2])};
  if (wanted[2] != 0) counts.bytes += product(Sizes(inputs[0].sizes).subspan(1, 1)) * element_bytes(inputs[0]);
  return counts;
}

// Query, key and value are [..., heads, length, width]. In the backward pass, the result's gradient is input 0.
template <bool kBackward>
std::optional<Counts> attention(const trace::Details& details) {
  if (!has_tensors(details.inputs, kBackward ? 1 : 0, 3, 3)) return std::nullopt;
  const Inputs operands = details.inputs.subspan(kBackward ? 1 : 0, 3);
  const Sizes query = operands[0].sizes;
  const Count queries = product(query.first(query.size() - 1));
  const Count pairs = queries * product(Sizes(operands[1].sizes).last(2).first(1));
  const Count key_width = product(query.last(1));
  const Count value_width = product(Sizes(operands[2].sizes).last(1));
  const Count read = bytes_in(details.inputs);
  if (!kBackward)
    return Counts{2 * pairs * (key_width + value_width), read + queries * value_width * element_bytes(operands[0])};
  // The backward pass computes the scores again, and each of the two products has two gradients.
  return Counts{2 * pairs * (3 * key_width + 2 * value_width),
                read + whole_bytes(operands[0]) + whole_bytes(operands[1]) + whole_bytes(operands[2])};
}

// Each row of the first input is multiplied by every weight once. The last dimension of the input is a row.
Counts dense_layer(const trace::Details& details, Count weights, Count results_per_row) {
  const Value& input = details.inputs[0];
  const Count rows = product(Sizes(input.sizes).first(input.sizes.size() - 1));
  return {2 * rows * weights, bytes_in(details.inputs) + rows * results_per_row * element_bytes(input)};
}

// The weights may be packed in any way. The number of output features is a size of some other input.
template <size_t kInput, size_t kAxis>
std::optional<Counts> packed_linear(const trace::Details& details) {
  if (!has_tensors(details.inputs, 0, 1, 1) || !has_tensors(details.inputs, kInput, 1, kAxis + 1)) return std::nullopt;
  const auto features = static_cast<Count>(details.inputs[kInput].sizes[kAxis]);
  return dense_layer(details, product(Sizes(details.inputs[0].sizes).last(1)) * features, features);
}

// The weights are in an opaque object, so only the result tells their size.
std::optional<Counts> quantized_linear(const trace::Details& details) {
  if (!has_tensors(details.inputs, 0, 1, 1) || !has_tensors(details.outputs, 0, 1, 1)) return std::nullopt;
  const Count features = product(Sizes(details.outputs[0].sizes).last(1));
  return dense_layer(details, product(Sizes(details.inputs[0].sizes).last(1)) * features, features);
}

// A factor with 3 dimensions has a matrix for each group. A factor with 2 is split among the groups.
std::optional<Counts> grouped_product(const trace::Details& details) {
  if (!has_tensors(details.inputs, 0, 2, 2)) return std::nullopt;
  const Sizes left = details.inputs[0].sizes;
  const Sizes right = details.inputs[1].sizes;
  const Count batches = left.size() > 2 && right.size() > 2 ? product(left.first(1)) : 1;
  const Count results = batches * product(left.last(2).first(1)) * product(right.last(1));
  const Count result_bytes =
      details.outputs.empty() ? results * element_bytes(details.inputs[0]) : bytes_in(details.outputs);
  return Counts{2 * results * product(left.last(1)), bytes_in(details.inputs) + result_bytes};
}

// One layer in one direction. Inputs: the sequence, and the weights for it and for the hidden state. In the backward
// pass, each product has two gradients.
template <int kPasses>
std::optional<Counts> recurrent_layer(const trace::Details& details) {
  if (!has_tensors(details.inputs, 0, 3, 2)) return std::nullopt;
  const Sizes hidden = details.inputs[2].sizes;
  const Counts pass = dense_layer(details, product(details.inputs[1].sizes) + product(hidden), product(hidden.last(1)));
  return Counts{kPasses * pass.flops, pass.bytes};
}

// The position of each setting among the inputs of cuDNN's and MIOpen's RNN operators.
struct RecurrentSettings {
  size_t mode, hidden_size, projection_size, layers, bidirectional, wanted_gradients;  // 0 if it is absent.
};

// All layers at once. The sizes come from the settings, because torch.profiler leaves out a list of more than 30
// weights.
template <RecurrentSettings kAt>
std::optional<Counts> recurrent_network(const trace::Details& details) {
  if (!has_tensors(details.inputs, 0, 1, 2)) return std::nullopt;
  const auto setting = [&](size_t at, size_t item = 0) -> int64_t {
    if (at == 0) return 0;
    const std::vector<int64_t> numbers =
        at < details.inputs.size() ? integers_in(details.inputs[at]) : std::vector<int64_t>();
    return item < numbers.size() ? numbers[item] : -1;
  };
  const std::array settings{setting(kAt.mode),   setting(kAt.hidden_size),   setting(kAt.projection_size),
                            setting(kAt.layers), setting(kAt.bidirectional), setting(kAt.wanted_gradients, 3)};
  const auto [mode, hidden_size, projection_size, layers, bidirectional, wants_weights] = settings;
  constexpr std::array<Count, 4> kGates{1, 1, 4, 3};  // Of an RNN with ReLU and with tanh, an LSTM and a GRU.
  if (std::ranges::min(settings) < 0 || mode >= std::ssize(kGates) || layers == 0) return std::nullopt;

  const auto hidden = static_cast<Count>(hidden_size);
  const auto projection = static_cast<Count>(projection_size);
  const Count gates = kGates[static_cast<size_t>(mode)];
  const Count state = projection > 0 ? projection : hidden;
  const Count directions = bidirectional != 0 ? 2 : 1;
  const auto weights_for = [&](Count features) {
    return directions * hidden * (gates * (features + state) + projection);
  };
  const Count weights = weights_for(product(Sizes(details.inputs[0].sizes).last(1))) +
                        static_cast<Count>(layers - 1) * weights_for(directions * state);
  const Counts pass = dense_layer(details, weights, directions * state);
  // The backward pass always computes the data's gradient, and computes the weights' gradient only if it is wanted.
  return Counts{(wants_weights != 0 ? 2 : 1) * pass.flops, pass.bytes};
}

struct Formula {
  std::string_view name;  // Without "aten::".
  std::optional<Counts> (*count)(const trace::Details& details);
};

// addmm_ and addmv_ are missing on purpose: bmm, addbmm and mv call them, even on other threads.
constexpr auto kFormulas = std::to_array<Formula>({
    {"mm", matrix_product<0>},
    {"bmm", matrix_product<0>},
    {"mv", matrix_product<0>},
    {"dot", matrix_product<0>},
    {"_int_mm", matrix_product<0>},
    {"_scaled_mm", matrix_product<0>},
    {"addmm", matrix_product<1>},
    {"addmv", matrix_product<1>},
    {"baddbmm", matrix_product<1>},
    {"_addmm_activation", matrix_product<1>},
    {"addbmm", matrix_product<1, true>},
    {"baddbmm_", matrix_product<1>},
    {"vdot", matrix_product<0>},
    {"_scaled_mm_v2", matrix_product<0>},
    {"_grouped_mm", grouped_product},
    {"_scaled_grouped_mm", grouped_product},
    {"mkldnn_linear", packed_linear<1, 0>},
    {"_weight_int8pack_mm", packed_linear<1, 0>},
    {"_weight_int4pack_mm", packed_linear<3, 1>},
    {"_weight_int4pack_mm_for_cpu", packed_linear<3, 1>},
    {"mkl::_mkl_linear", packed_linear<2, 0>},
    {"quantized::linear", quantized_linear},
    {"quantized::linear_relu", quantized_linear},
    {"quantized::linear_dynamic", quantized_linear},
    {"quantized::linear_relu_dynamic", quantized_linear},
    {"quantized::linear_dynamic_fp16", quantized_linear},
    {"mkldnn_rnn_layer", recurrent_layer<1>},
    {"mkldnn_rnn_layer_backward", recurrent_layer<2>},
    {"_cudnn_rnn", recurrent_network<RecurrentSettings{6, 7, 8, 9, 13, 0}>},
    {"_cudnn_rnn_backward", recurrent_network<RecurrentSettings{10, 11, 12, 13, 17, 21}>},
    {"miopen_rnn", recurrent_network<RecurrentSettings{5, 6, 0, 7, 11, 0}>},
    {"miopen_rnn_backward", recurrent_network<RecurrentSettings{10, 11, 0, 12, 16, 20}>},
    {"convolution", convolution},
    {"_convolution", convolution},  // A traced model calls it directly.
    {"convolution_backward", convolution_backward},
    {"_scaled_dot_product_flash_attention", attention<false>},
    {"_scaled_dot_product_flash_attention_for_cpu", attention<false>},
    {"_scaled_dot_product_efficient_attention", attention<false>},
    {"_scaled_dot_product_cudnn_attention", attention<false>},
    {"_scaled_dot_product_fused_attention_overrideable", attention<false>},
    {"_scaled_dot_product_flash_attention_backward", attention<true>},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", attention<true>},
    {"_scaled_dot_product_efficient_attention_backward", attention<true>},
    {"_scaled_dot_product_cudnn_attention_backward", attention<true>},
    {"_scaled_dot_product_fused_attention_overrideable_backward", attention<true>},
});

bool fits(Count count) { return count >= 0 && count < 0x1p63L; }

}  // namespace
}  // namespace flops

std::optional<Work> work_of(std::string_view name, const trace::Details& details) {
  constexpr std::string_view kNamespace = "aten::";
  if (details.inputs.empty() || !mentions(name, "::")) return std::nullopt;
  if (name.starts_with(kNamespace)) name.remove_prefix(kNamespace.size());
  const auto* formula = std::ranges::find(flops::kFormulas, name, &flops::Formula::name);
  const auto counts = formula != flops::kFormulas.end() ? formula->count(details) : std::nullopt;
  if (!counts || !flops::fits(counts->flops) || !flops::fits(counts->bytes)) return std::nullopt;
  return Work{static_cast<uint64_t>(counts->flops), static_cast<uint64_t>(counts->bytes)};
}

}  // namespace opscope::analysis
