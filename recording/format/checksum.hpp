// The checksum of a recording's blocks and marks: zlib's CRC-32.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::recording {

// To checksum data in pieces, pass the result for the earlier pieces as `so_far`.
uint32_t crc_of(std::string_view bytes, uint32_t so_far = 0);

}  // namespace opscope::recording
