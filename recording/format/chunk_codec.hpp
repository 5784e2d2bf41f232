// Compresses a chunk's records and restores them. Use each object from one thread at a time.
//
// The words are first split into eight planes, one per byte. Kinds and names then form long repeats, the high bytes
// of times form zeros, and only the low bytes of times are left as noise. The drain's time counts as overhead, so zstd
// is given only the repeats. Zeros and noise go into frames that state them as they are.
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
  // Returns false unless `payload` holds exactly as many words as `records`.
  bool decode(std::string_view payload, std::span<Word> records);

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::vector<char> planes_;
};

}  // namespace opscope::recording
