// The output file of an export, optionally gzipped. The data goes to a temporary file in the same folder, which
// commit() renames, so the output appears complete or not at all.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.hpp"

struct z_stream_s;

namespace opscope::exporters {

class OutputFile {
 public:
  // The path "-" means stdout. Stdout, pipes and devices are written directly, with no temporary file.
  OutputFile(std::string path, bool gzip);
  // Writes directly to an open file. `name` is for messages.
  OutputFile(File file, std::string name);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // If commit() was not called, any existing file at the path is left untouched.
  ~OutputFile();

  // Writes are not buffered, so pass large pieces.
  void write(std::string_view bytes);
  void commit();

 private:
  void open_beside_target();
  void deflate(std::string_view bytes, int flush);
  [[noreturn]] void fail() const;

  std::string path_;
  std::string target_;     // The path with links followed. Empty when writing directly.
  std::string temporary_;  // The temporary file's path, in the target's folder.
  bool nameless_ = false;
  File file_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> gzip_;
  std::string compressed_;
};

}  // namespace opscope::exporters
