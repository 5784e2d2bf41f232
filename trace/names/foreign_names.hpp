// What other profilers' files call things, and what opscope's exports add to them: the names on which readers and
// writers must agree. Constants: any thread may read them.
#pragma once

#include <array>
#include <string_view>

namespace opscope::trace {

// torch.profiler and Paddle each put a span around a step, and end its name in the step's number.
inline constexpr std::string_view kStepSpanPrefix = "ProfilerStep#";
constexpr bool names_step_span(std::string_view name) {
  return name.starts_with(kStepSpanPrefix) || name.starts_with("ProfileStep#");
}

// In the order of LibTorch's DeviceType.
inline constexpr std::array<std::string_view, 21> kDeviceTypes{
    "cpu",   "cuda", "mkldnn", "opengl", "opencl", "ideep", "hip",  "fpga", "maia", "xla",          "vulkan",
    "metal", "xpu",  "mps",    "meta",   "hpu",    "ve",    "lazy", "ipu",  "mtia", "privateuseone"};

// opscope's Kineto exports have these keys where Kineto has no way to say the same.
inline constexpr std::string_view kOwnCategoryKey = "opscope category";
inline constexpr std::string_view kOwnStepKey = "opscope step";
// Its timelines mark lost records with an instant of this name and category.
inline constexpr std::string_view kLossName = "records lost";
inline constexpr std::string_view kLossCategory = "opscope";
// Its Paddle exports hang work that no runtime call launched under a call of this name.
inline constexpr std::string_view kOwnLaunchName = "opscope::launch";

}  // namespace opscope::trace
