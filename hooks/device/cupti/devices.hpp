// The properties of each GPU, from the driver, and the occupancy that they allow a kernel. Any thread may call these.
#pragma once

#include <optional>
#include <string>

#include "hooks/device/cupti/library.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks::cupti {

struct Device {
  std::string name;
  size_t memory_bytes = 0;
  int major = 0;
  int minor = 0;
  int sms = 0;
  int warp_size = 0;
  int threads_per_block = 0;
  int threads_per_sm = 0;
  int blocks_per_sm = 0;
  int registers_per_block = 0;
  int registers_per_sm = 0;
  int shared_bytes_per_block = 0;
  int shared_bytes_per_block_on_request = 0;
  int shared_bytes_reserved_per_block = 0;
  int shared_bytes_per_sm = 0;
};

// Returns nothing if the driver reports an error. It needs no CUDA context.
std::optional<Device> ask_about_device(const Driver& driver, uint32_t ordinal);
tracks::Arguments properties_of(const Device& device);

// How many blocks of such a kernel one SM can hold at a time.
int64_t resident_blocks(const Device& device, const LaunchShape& shape, int64_t registers_per_thread);

// Synchronises each device on which the job has a context. It has no time limit, and would break a graph capture.
void synchronize_devices(const Driver& driver);

}  // namespace opscope::hooks::cupti
