// Writes checksummed blocks, and finds them in a file that may be damaged.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "recording/format/checksum.hpp"
#include "recording/format/layout.hpp"

namespace opscope::recording {

void append_block(std::string& out, BlockKind kind, std::string_view summary, std::string_view payload);
// The same in two steps, between which the caller appends the payload. `start` is what begin_block() returned.
size_t begin_block(std::string& out, BlockKind kind, std::string_view summary);
void end_block(std::string& out, size_t start);

// A block whose header and summary are intact, and whose payload lies inside the file.
struct Block {
  uint64_t offset;
  BlockHeader header;
  std::string summary;

  uint64_t payload_offset() const { return offset + sizeof header + header.summary_size; }
  uint64_t end() const { return payload_offset() + header.payload_size; }
};

std::optional<Block> read_block(const File& file, uint64_t offset, uint64_t file_size);

// The first block at or after `offset`.
std::optional<Block> find_block(const File& file, uint64_t offset, uint64_t file_size);

// Returns false if the payload fails its checksum.
bool read_payload(const File& file, const Block& block, std::string& payload);

}  // namespace opscope::recording
