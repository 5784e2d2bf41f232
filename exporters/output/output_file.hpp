// An exported file that appears whole or not at all, gzipped if asked. Use it from one thread.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.hpp"

struct z_stream_s;

namespace opscope::exporters {

class OutputFile {
 public:
  // "-" is stdout. That, a pipe or a device is written directly.
  OutputFile(std::string path, bool gzip);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Without commit(), leaves whatever was at the path as it was.
  ~OutputFile();

  // Each call is a system call or more, so pass large pieces.
  void write(std::string_view bytes);
  void commit();

 private:
  void open_beside_target();
  void deflate(std::string_view bytes, int flush);
  [[noreturn]] void fail() const;

  std::string path_;
  std::string target_;     // The path with links followed. Empty when writing directly.
  std::string temporary_;  // Beside the target.
  bool nameless_ = false;
  File file_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> gzip_;
  std::string compressed_;
};

}  // namespace opscope::exporters
