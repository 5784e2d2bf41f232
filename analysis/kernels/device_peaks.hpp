// The most that a GPU can do, from its maker's data sheet, for dense matrices.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trace/model/file_info.hpp"

namespace opscope::analysis {

struct DevicePeak {
  std::string_view model;
  double half_tflops;   // float16 or bfloat16, on tensor cores.
  double float_tflops;  // float32 without tensor cores, which every float32 product can reach.
  double terabytes_a_second;
};

// These look at the process's first device.
std::optional<DevicePeak> peak_of(const trace::FileInfo& file_info);
// True unless the trace shows an NVIDIA GPU that is older than the V100.
bool may_have_tensor_cores(const trace::FileInfo& file_info);

}  // namespace opscope::analysis
