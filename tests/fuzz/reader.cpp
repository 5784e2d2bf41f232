// The libFuzzer target for recordings: whatever one holds, reading it keeps the model's rules or throws a Failure.
#include <fcntl.h>
#include <unistd.h>

#include "recording/live/recover.hpp"
#include "recording/read/file_state.hpp"
#include "tests/fuzz/commands.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/support/folder.hpp"

namespace opscope::fuzz {
namespace {

File create(const std::string& path, std::string_view bytes) {
  File file(path, O_RDWR | O_CREAT | O_EXCL);
  require(file.write(bytes), "the scratch folder can be written");
  return file;
}

class NameSizes : public trace::Consumer {
  void end(const trace::Track& /*track*/, const trace::Span& span) override {
    require(span.name.text.size() <= recording::kMaxNameSize, "a name is no longer than the format allows");
  }
};

void run(const Input& input) {
  static const tests::Folder folder;
  std::vector<std::string> paths;
  std::vector<File> writers;
  for (const Files& files : input.files) {
    const std::string& path = paths.emplace_back(folder / std::to_string(paths.size()));
    writers.push_back(create(path, files.recording));
    if (files.locked) recording::lock_for_writing(writers.back());
    if (files.live) create(recording::live_path_of(path), *files.live);
  }

  const Windows& windows = input.windows;
  with_trace(paths, {}, [](trace::Trace& trace) {
    run_commands(trace);
    NameSizes sizes;
    trace.read(sizes);
  });
  with_trace(paths, {windows.from_ns, windows.to_ns, {}}, check_rules);
  with_trace(paths, {{}, {}, trace::StepRange{windows.first_step, windows.last_step}}, check_rules);
  for (const std::string& path : paths) {
    if (recording::recover_live_file(path)) with_trace({path}, {}, check_rules);
    unlink(path.c_str());
    unlink(recording::live_path_of(path).c_str());
  }
}

}  // namespace
}  // namespace opscope::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  opscope::fuzz::run(opscope::fuzz::unpack({reinterpret_cast<const char*>(data), size}));
  return 0;
}
