// Stands in for a device's caching allocator, which needs the device: it reports as libc10_cuda.so does.
#include <stddef.h>
#include <stdint.h>

struct Device {
  int8_t type;
  int8_t index;
};

void file_info(void* address, int64_t bytes, size_t live_bytes, size_t reserved_bytes,
               struct Device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

void change(int cuda_index, void* address, int64_t bytes) {
  static int64_t live_bytes[2];
  live_bytes[cuda_index] += bytes;
  file_info(address, bytes, (size_t)live_bytes[cuda_index], 1 << 21, (struct Device){1, (int8_t)cuda_index});
}
