#include "analysis/kernels/device_peaks.hpp"

#include <array>
#include <cctype>

#include "base/text.hpp"

namespace opscope::analysis {
namespace {

// The first match wins. Where a model has several forms, these are the figures of the slowest common one.
constexpr std::array<DevicePeak, 11> kDevicePeaks{{{"V100", 112, 14, 0.9},
                                                   {"T4", 65, 8.1, 0.32},
                                                   {"A100", 312, 19.5, 1.555},
                                                   {"A10G", 70, 31.2, 0.6},
                                                   {"L40S", 362, 91.6, 0.864},
                                                   {"H100 PCIe", 756, 51, 2},
                                                   {"H100", 835, 60, 3.35},
                                                   {"H200", 835, 60, 4.8},
                                                   {"B200", 2250, 75, 7.7},
                                                   {"MI300X", 1307, 163, 5.3},
                                                   {"NVIDIA L4", 121, 30.3, 0.3}}};

template <typename Value>
const Value* device_property(const trace::FileInfo& file_info, std::string_view key) {
  if (file_info.devices.empty()) return nullptr;
  for (const trace::Argument& property : file_info.devices.begin()->second) {
    if (property.key == key) return std::get_if<Value>(&property.value);
  }
  return nullptr;
}

}  // namespace

std::optional<DevicePeak> peak_of(const trace::FileInfo& file_info) {
  const auto* name = device_property<std::string>(file_info, "name");
  if (name == nullptr || mentions(*name, "MIG")) return std::nullopt;
  for (const DevicePeak& peak : kDevicePeaks) {
    const size_t at = name->find(peak.model);
    // A digit after the model's name makes it another model, as with the RTX A1000.
    if (at != std::string::npos && std::isdigit(static_cast<uint8_t>((*name)[at + peak.model.size()])) == 0)
      return peak;
  }
  return std::nullopt;
}

bool may_have_tensor_cores(const trace::FileInfo& file_info) {
  const auto* major = device_property<int64_t>(file_info, "computeMajor");
  return major == nullptr || *major >= 7;
}

}  // namespace opscope::analysis
