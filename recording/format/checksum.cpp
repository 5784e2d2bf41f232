#include "recording/format/checksum.hpp"

#include <zlib.h>

namespace opscope::recording {

uint32_t crc_of(std::string_view bytes, uint32_t so_far) {
  if (bytes.empty()) return so_far;  // Given a null pointer, zlib would return 0 and lose `so_far`.
  return static_cast<uint32_t>(
      crc32(so_far, reinterpret_cast<const Bytef*>(bytes.data()), static_cast<uInt>(bytes.size())));
}

}  // namespace opscope::recording
