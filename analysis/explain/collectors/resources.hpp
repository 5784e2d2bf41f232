// Follows the use of memory and CPU over time, for the findings about memory that grows and about shared cores.
#pragma once

#include "analysis/explain/collectors/collector.hpp"

namespace opscope::analysis {

class ResourceCollector : public Collector {
 public:
  using Collector::Collector;

  void counter(const trace::CounterValue& value) {
    if (!(value.value >= 0 && value.value < kMaxValue)) return;
    if (value.counter == "resident memory without files") stats_.resident_bytes.add({value.ns, value.value});
    if (value.counter == "process CPU") stats_.process_cpu_percent.add(value.value);
    if (value.counter == "system CPU") stats_.system_cpu_percent.add(value.value);
    if (value.counter == "CPU throttled") stats_.throttled_percent.add(value.value);
  }

  void allocation(const trace::Allocation& allocation) {
    auto& devices = stats_.tensor_bytes;
    auto device = devices.find(allocation.device);
    if (device == devices.end() && devices.size() == kMaxDevices) return;
    if (device == devices.end()) device = devices.try_emplace(std::string(allocation.device)).first;
    if (allocation.live_bytes >= 0) device->second.add({allocation.ns, static_cast<double>(allocation.live_bytes)});
  }

 private:
  static constexpr double kMaxValue = 0x1p60;
  static constexpr size_t kMaxDevices = 64;
};

}  // namespace opscope::analysis
