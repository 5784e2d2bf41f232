#include "importers/files/decompressor.hpp"

#include <zlib.h>
#include <zstd.h>

namespace opscope::importers {
namespace {

class GzipDecompressor final : public Decompressor {
 public:
  GzipDecompressor() {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecompressor() override { inflateEnd(&stream_); }

  Step step(std::span<char>& in, std::span<char>& out) override {
    stream_.next_in = reinterpret_cast<Bytef*>(in.data());
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    if (status == Z_STREAM_END) inflateReset(&stream_);
    if (status == Z_STREAM_END || status == Z_OK || status == Z_BUF_ERROR) return {status == Z_STREAM_END};
    return {false, stream_.msg != nullptr ? stream_.msg : zError(status)};
  }

  std::string_view name() const override { return "gzip"; }

 private:
  z_stream stream_{};
};

class ZstdDecompressor final : public Decompressor {
 public:
  ZstdDecompressor() {
    if (!context_) throw std::bad_alloc();
    // Accepts files made with `zstd --long=31`. Only the part of the window that the content fills takes memory.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  Step step(std::span<char>& in, std::span<char>& out) override {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    in = in.subspan(from.pos);
    out = out.subspan(to.pos);
    return {status == 0, ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : ""};
  }

  std::string_view name() const override { return "zstd"; }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::for_magic(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return std::make_unique<GzipDecompressor>();
  // pzstd starts a file with a skippable frame, which has one of 16 magic numbers.
  const bool is_skippable = start.size() >= kMagicBytes && start[0] >> 4 == 5 && start.substr(1, 3) == "\x2a\x4d\x18";
  if (is_skippable || start.starts_with("\x28\xb5\x2f\xfd")) return std::make_unique<ZstdDecompressor>();
  return nullptr;
}

}  // namespace opscope::importers
