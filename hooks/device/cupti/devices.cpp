#include "hooks/device/cupti/devices.hpp"

#include <algorithm>

namespace opscope::hooks::cupti {
namespace {

struct DeviceAttribute {
  int number;
  int Device::*value;
  std::string_view key;
};

constexpr std::array<DeviceAttribute, 13> kDeviceAttributes{{
    {75, &Device::major, "computeMajor"},
    {76, &Device::minor, "computeMinor"},
    {1, &Device::threads_per_block, "maxThreadsPerBlock"},
    {39, &Device::threads_per_sm, "maxThreadsPerMultiprocessor"},
    {106, &Device::blocks_per_sm, "maxBlocksPerMultiprocessor"},
    {12, &Device::registers_per_block, "regsPerBlock"},
    {82, &Device::registers_per_sm, "regsPerMultiprocessor"},
    {10, &Device::warp_size, "warpSize"},
    {8, &Device::shared_bytes_per_block, "sharedMemPerBlock"},
    {97, &Device::shared_bytes_per_block_on_request, "sharedMemPerBlockOptin"},
    {111, &Device::shared_bytes_reserved_per_block, "reservedSharedMemPerBlock"},
    {81, &Device::shared_bytes_per_sm, "sharedMemPerMultiprocessor"},
    {16, &Device::sms, "numSms"},
}};

int64_t rounded_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// A warp gets registers in units of 256, all from one of the SM's partitions.
int64_t blocks_by_registers(const Device& device, int64_t warps, int64_t registers_per_thread) {
  const int64_t partitions = device.major == 6 && device.minor == 0 ? 2 : 4;
  const int64_t per_warp = rounded_up(registers_per_thread * device.warp_size, 256);
  if (per_warp == 0) return device.blocks_per_sm;
  if (per_warp * rounded_up(warps, 4) > device.registers_per_block) return 0;
  return device.registers_per_sm / partitions / per_warp * partitions / warps;
}

int64_t blocks_by_shared_memory(const Device& device, const LaunchShape& shape) {
  const int64_t asked = int64_t{shape.static_shared_bytes} + shape.dynamic_shared_bytes;
  const int64_t taken = rounded_up(asked + device.shared_bytes_reserved_per_block, device.major >= 8 ? 128 : 256);
  if (asked > std::max(device.shared_bytes_per_block, device.shared_bytes_per_block_on_request)) return 0;
  return taken <= 0 ? device.blocks_per_sm : device.shared_bytes_per_sm / taken;
}

}  // namespace

std::optional<Device> ask_about_device(const Driver& driver, uint32_t ordinal) {
  Device device;
  int handle = 0;
  std::array<char, 256> name{};
  if (driver.get_device(&handle, static_cast<int>(ordinal)) != 0 ||
      driver.get_name(name.data(), static_cast<int>(name.size()) - 1, handle) != 0 ||
      driver.get_memory(&device.memory_bytes, handle) != 0) {
    return std::nullopt;
  }
  device.name = name.data();
  for (const DeviceAttribute& attribute : kDeviceAttributes) {
    if (driver.get_attribute(&(device.*attribute.value), attribute.number, handle) != 0) return std::nullopt;
  }
  if (device.sms <= 0 || device.warp_size <= 0 || device.threads_per_sm <= 0) return std::nullopt;
  return device;
}

tracks::Arguments properties_of(const Device& device) {
  tracks::Arguments properties;
  properties.add("name", device.name).add("totalGlobalMem", device.memory_bytes);
  for (const DeviceAttribute& attribute : kDeviceAttributes) properties.add(attribute.key, device.*attribute.value);
  return properties;
}

int64_t resident_blocks(const Device& device, const LaunchShape& shape, int64_t registers_per_thread) {
  const double threads = static_cast<double>(shape.block[0]) * shape.block[1] * shape.block[2];
  if (threads < 1 || threads > device.threads_per_block) return 0;
  const int64_t warps = rounded_up(static_cast<int64_t>(threads), device.warp_size) / device.warp_size;
  return std::min({int64_t{device.blocks_per_sm}, device.threads_per_sm / device.warp_size / warps,
                   blocks_by_registers(device, warps, registers_per_thread), blocks_by_shared_memory(device, shape)});
}

void synchronize_devices(const Driver& driver) {
  int count = 0;
  if (driver.count_devices(&count) != 0) return;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    int active = 0;
    unsigned flags = 0;
    void* context = nullptr;
    if (driver.get_device(&device, ordinal) != 0 || driver.get_context_state(device, &flags, &active) != 0) continue;
    if (active == 0 || driver.retain_context(&context, device) != 0) continue;
    if (driver.set_context(context) == 0) driver.synchronize();
    driver.set_context(nullptr);
    driver.release_context(device);
  }
}

}  // namespace opscope::hooks::cupti
