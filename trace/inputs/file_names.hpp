// Guesses from a file's name whether it is a trace, and whether it is compressed.
#pragma once

#include <array>
#include <string_view>

namespace opscope::trace {

inline constexpr std::array<std::string_view, 10> kCompressionEndings{".gz",  ".gzip", ".zst",  ".zstd", ".xz",
                                                                      ".bz2", ".lz4",  ".lzma", ".lz",   ".br"};

constexpr std::string_view without_compression_ending(std::string_view path) {
  for (const std::string_view ending : kCompressionEndings) {
    if (path.ends_with(ending)) return path.substr(0, path.size() - ending.size());
  }
  return path;
}

constexpr std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Whether the name has an extension that only profilers use.
constexpr bool is_named_as_trace(std::string_view path) {
  path = without_compression_ending(path);
  return path.ends_with(".opscope") || path.ends_with(".trace.json") || path.ends_with(".paddle_trace.json") ||
         path.ends_with(".paddle_trace.pb");
}

// Whether the name has an extension that a trace can have. Many other programs use .json and .pb too.
constexpr bool may_be_named_as_trace(std::string_view path) {
  path = without_compression_ending(path);
  return path.ends_with(".opscope") || path.ends_with(".json") || path.ends_with(".pb");
}

}  // namespace opscope::trace
