#include "analysis/torch_profile/torch_flops.hpp"

#include <algorithm>
#include <optional>

#include "base/text.hpp"

namespace opscope::analysis {
namespace torch_formulas {
namespace {

using Inputs = std::span<const trace::Value>;

uint64_t elements(const trace::Value& value) {
  uint64_t count = value.kind == trace::Value::Kind::kTensor ? 1 : 0;
  for (const int64_t size : value.sizes) count *= static_cast<uint64_t>(std::max<int64_t>(size, 0));
  return count;
}

uint64_t product(Inputs inputs, size_t left) {
  if (inputs.size() < left + 2 || inputs[left + 1].sizes.empty()) return 0;
  return 2 * elements(inputs[left]) * static_cast<uint64_t>(std::max<int64_t>(inputs[left + 1].sizes.back(), 0));
}

// Reads one number of a text such as "[2, 2]".
std::optional<int64_t> of_pair(std::string_view text, size_t index) {
  const size_t comma = text.find(", ");
  if (comma == std::string_view::npos) return std::nullopt;
  return parse_number<int64_t>(index == 0 ? text.substr(1, comma - 1)
                                          : text.substr(comma + 2, text.size() - comma - 3));
}

uint64_t convolution(Inputs inputs) {
  if (inputs.size() < 7 || inputs[0].sizes.size() != 4 || inputs[1].sizes.size() != 4) return 0;
  uint64_t flops = 2 * elements(inputs[1]) * static_cast<uint64_t>(std::max<int64_t>(inputs[0].sizes[0], 0));
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto stride = of_pair(inputs[3].text, axis);
    const auto padding = of_pair(inputs[4].text, axis);
    const auto dilation = of_pair(inputs[5].text, axis);
    if (!stride || !padding || !dilation || *stride <= 0) return 0;
    const int64_t room = inputs[0].sizes[2 + axis] + 2 * *padding - *dilation * (inputs[1].sizes[2 + axis] - 1) - 1;
    flops *= static_cast<uint64_t>(std::max<int64_t>(room / *stride + 1, 0));
  }
  return flops;
}

}  // namespace
}  // namespace torch_formulas

uint64_t torch_flops(std::string_view name, std::span<const trace::Value> inputs) {
  if (inputs.empty()) return 0;
  if (name == "aten::mm" || name == "aten::bmm") return torch_formulas::product(inputs, 0);
  if (name == "aten::addmm" || name == "aten::baddbmm") return torch_formulas::product(inputs, 1);
  if (name == "aten::add" || name == "aten::mul") return torch_formulas::elements(inputs[0]);
  return name == "aten::conv2d" ? torch_formulas::convolution(inputs) : 0;
}

}  // namespace opscope::analysis
