// Names that the importers and the exporters must agree on: those that other profilers use in their files, and those
// that opscope's exports add.
#pragma once

#include <array>
#include <string_view>

namespace opscope::trace {

// torch.profiler and Paddle each wrap a step in a span whose name ends in the step's number.
inline constexpr std::string_view kStepSpanPrefix = "ProfilerStep#";
constexpr bool names_step_span(std::string_view name) {
  return name.starts_with(kStepSpanPrefix) || name.starts_with("ProfileStep#");
}

// In the order of LibTorch's DeviceType.
inline constexpr std::array<std::string_view, 21> kDeviceTypes{
    "cpu",   "cuda", "mkldnn", "opengl", "opencl", "ideep", "hip",  "fpga", "maia", "xla",          "vulkan",
    "metal", "xpu",  "mps",    "meta",   "hpu",    "ve",    "lazy", "ipu",  "mtia", "privateuseone"};

// Argument keys that opscope's Kineto exports add, for information that Kineto's format cannot express.
inline constexpr std::string_view kOwnCategoryKey = "opscope category";
inline constexpr std::string_view kOwnStepKey = "opscope step";
// Timeline exports mark lost records with an instant event of this name and category.
inline constexpr std::string_view kLossName = "records lost";
inline constexpr std::string_view kLossCategory = "opscope";
// In Paddle exports, device work that no runtime call launched hangs under a placeholder call of this name.
inline constexpr std::string_view kOwnLaunchName = "opscope::launch";

}  // namespace opscope::trace
