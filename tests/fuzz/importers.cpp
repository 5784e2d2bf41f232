// The libFuzzer target for Chrome and Kineto JSON and for Paddle's dump, plain or compressed: whatever a file
// holds, reading it keeps the model's rules or throws a Failure. Its seeds are in tests/data/foreign.
#include <fcntl.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "base/file.hpp"
#include "tests/fuzz/commands.hpp"
#include "tests/support/folder.hpp"

// Inputs with a long zstd window are skipped. zstd reserves the whole window, of up to 2 GiB, but touches only the part
// that it fills, while libFuzzer counts all of it against its memory limit.
static bool has_long_zstd_window(const uint8_t* data, size_t size) {
  for (size_t at = 0; at < size; ++at) {
    ZSTD_frameHeader header{};
    if (ZSTD_getFrameHeader(&header, data + at, size - at) == 0 && header.windowSize > (64 << 20)) return true;
  }
  return false;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace opscope;
  if (has_long_zstd_window(data, size)) return 0;
  static const tests::Folder folder;
  const std::string path = folder / "input";
  fuzz::require(File(path, O_WRONLY | O_CREAT | O_TRUNC).write({reinterpret_cast<const char*>(data), size}),
                "the scratch folder can be written");
  importers::kAnyOpener.is_input(path);
  fuzz::with_trace({path}, {}, fuzz::run_commands);
  fuzz::with_trace({path}, {20'000, {}, trace::StepRange{0, 8}}, fuzz::check_rules);
  return 0;
}
