#include "recording/format/block.hpp"

#include <algorithm>
#include <array>

#include "recording/format/journal.hpp"

namespace opscope::recording {
namespace {

uint32_t header_crc_of(const BlockHeader& header, std::string_view summary) {
  return crc_of(summary, crc_of(bytes_of(header).substr(offsetof(BlockHeader, kind))));
}

}  // namespace

void append_block(std::string& out, BlockKind kind, std::string_view summary, std::string_view payload) {
  const size_t start = begin_block(out, kind, summary);
  end_block(out.append(payload), start);
}

size_t begin_block(std::string& out, BlockKind kind, std::string_view summary) {
  const size_t start = out.size();
  out.append(bytes_of(BlockHeader{kBlockMagic, 0, kind, static_cast<uint16_t>(summary.size()), 0, 0})).append(summary);
  return start;
}

void end_block(std::string& out, size_t start) {
  auto header = read_struct<BlockHeader>(std::string_view(out).substr(start));
  const std::string_view rest = std::string_view(out).substr(start + sizeof header);
  const std::string_view payload = rest.substr(header.summary_size);
  header.payload_size = static_cast<uint32_t>(payload.size());
  header.payload_crc = crc_of(payload);
  header.header_crc = header_crc_of(header, rest.substr(0, header.summary_size));
  bytes_of(header).copy(&out[start], sizeof header);
}

std::optional<Block> read_block(const File& file, uint64_t offset, uint64_t file_size) {
  // Opening a recording reads every block's header and summary. Most fit in these bytes, and so take one system call.
  std::array<char, 256> bytes;
  const std::string_view start(bytes.data(), std::min<uint64_t>(bytes.size(), file_size - std::min(offset, file_size)));
  if (start.size() < sizeof(BlockHeader) || !file.read_at(offset, bytes.data(), start.size())) return std::nullopt;
  Block block{offset, read_struct<BlockHeader>(start), {}};
  if (block.header.magic != kBlockMagic || block.header.payload_size > kMaxPayloadSize || block.end() > file_size) {
    return std::nullopt;
  }
  block.summary = start.substr(sizeof block.header, block.header.summary_size);
  if (block.summary.size() < block.header.summary_size) {
    block.summary.resize(block.header.summary_size);
    if (!file.read_at(offset + sizeof block.header, block.summary.data(), block.summary.size())) return std::nullopt;
  }
  if (header_crc_of(block.header, block.summary) != block.header.header_crc) return std::nullopt;
  return block;
}

std::optional<Block> find_block(const File& file, uint64_t offset, uint64_t file_size) {
  if (auto block = read_block(file, offset, file_size)) return block;

  constexpr uint64_t kWindow = 16 << 10;
  const std::string_view magic = bytes_of(kBlockMagic);
  std::string window;
  for (; offset + sizeof(BlockHeader) <= file_size; offset += kWindow - magic.size()) {
    window.resize(std::min(kWindow, file_size - offset));
    if (!file.read_at(offset, window.data(), window.size())) continue;
    for (size_t at = window.find(magic); at != std::string::npos; at = window.find(magic, at + 1)) {
      if (auto block = read_block(file, offset + at, file_size)) return block;
    }
  }
  return std::nullopt;
}

bool read_payload(const File& file, const Block& block, std::string& payload) {
  payload.resize(block.header.payload_size);
  return file.read_at(block.payload_offset(), payload.data(), payload.size()) &&
         crc_of(payload) == block.header.payload_crc;
}

}  // namespace opscope::recording
