#include "importers/files/compressed_recording.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "importers/files/input.hpp"
#include "trace/replay/recording_source.hpp"

namespace opscope::importers {
namespace {

File decompress_to_temporary(Input& input) {
  const std::string folder = environment_variable("TMPDIR").empty() ? "/tmp" : environment_variable("TMPDIR");
  std::string name = folder + "/opscope-XXXXXX";
  File copy = File::adopt(mkostemp(name.data(), O_CLOEXEC));
  bool written = copy && unlink(name.c_str()) == 0;
  for (; written && input.require(1); input.consume(input.window().size())) written = copy.write(input.window());
  if (written) return copy;
  throw Failure("{}: cannot decompress it into {}: {}; set TMPDIR to a folder with room, or decompress it yourself",
                input.path(), folder, describe_errno(errno));
}

}  // namespace

std::unique_ptr<trace::Source> open_compressed_recording(const std::string& path) {
  return trace::open_copy_of_recording(path, [absolute = std::filesystem::absolute(path).string()] {
    Input input(absolute);
    File file = decompress_to_temporary(input);
    return trace::RecordingCopy{std::move(file), input.size_bytes(), input.damage()};
  });
}

}  // namespace opscope::importers
