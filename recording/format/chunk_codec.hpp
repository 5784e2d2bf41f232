// Compresses a chunk's records, and decompresses them.
//
// The words are first split into eight planes, one per byte position. Record kinds and name ids then form long repeats,
// the high bytes of times form runs of zeros, and only the low bytes of times look random. The drain's time counts as
// overhead, so zstd compresses only the planes with repeats. Zero planes and random planes are stored in hand-built
// zstd frames, which any zstd decoder reads.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recording/format/layout.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace opscope::recording {

class ChunkEncoder {
 public:
  ChunkEncoder();
  void append_block(std::string& out, const Chunk& chunk);

 private:
  void append_compressed(std::string& out, std::string_view bytes);

  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> context_;
  std::vector<char> planes_;
  std::string compressed_;
};

class ChunkDecoder {
 public:
  ChunkDecoder();
  // Returns false unless `payload` decompresses to exactly as many words as `records`.
  bool decode(std::string_view payload, std::span<Word> records);

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::vector<char> planes_;
};

}  // namespace opscope::recording
