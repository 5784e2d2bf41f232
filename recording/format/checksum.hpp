// CRC-32, as zlib defines it. Any thread may call it.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::recording {

uint32_t crc_of(std::string_view bytes, uint32_t so_far = 0);

}  // namespace opscope::recording
