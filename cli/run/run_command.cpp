#include "cli/run/run_command.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "base/environment.hpp"
#include "cli/installation.hpp"
#include "cli/read_commands.hpp"
#include "cli/run/child.hpp"
#include "cli/run/preload/loadable.h"
#include "exporters/text/info_text.hpp"
#include "exporters/text/last_stacks.hpp"
#include "exporters/text/summary_text.hpp"
#include "exporters/text/text.hpp"
#include "plugin/control/run_list.hpp"
#include "plugin/options/options.hpp"
#include "plugin/options/output_path.hpp"

namespace opscope::cli {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<std::string>;

constexpr size_t kTopRows = 10;
constexpr size_t kMaxLastPlaces = 8;
constexpr uint64_t kSmallRecordingRatio = 20;
constexpr uint64_t kMaxBytesToRead = 1 << 30;

void append_to_variable(const char* name, const std::string& value) {
  const std::string before = environment_variable(name);
  setenv(name, (before.empty() ? value : before + ":" + value).c_str(), 1);
}

void pass_options(const std::map<std::string, std::string>& flags) {
  plugin::Options options;
  for (const plugin::Option& option : plugin::option_table()) {
    if (const auto flag = flags.find(std::string(option.name)); flag != flags.end()) {
      plugin::set_option(options, option.name, flag->second);
      setenv(option.variable().c_str(), flag->second.c_str(), 1);
    }
  }
  options = plugin::options_from_environment();
  plugin::check_options(options);
  // Absolute, because the command may change its folder before it loads torch.
  const std::string output = plugin::absolute_output(options.output);
  plugin::check_output(output);
  setenv(plugin::kOutputVariable, output.c_str(), 1);
}

// Python loads opscope through `import torch`, but a LibTorch program needs libopscope.so preloaded. The second
// library, libopscope_preload.so, keeps both out of programs that could not load them, and reports how processes end.
void preload_libraries(const std::string& program) {
  if (!opscope_suits_program(program.c_str(), true)) return;
  const fs::path library = library_path();
  if (library.string().find_first_of(":;") != std::string::npos) {
    warn("opscope's path has a ':' or ';', so it cannot be preloaded; only Python will be profiled");
    return;
  }
  const bool has_space = library.string().find(' ') != std::string::npos;  // LD_PRELOAD splits at spaces.
  if (has_space) append_to_variable("LD_LIBRARY_PATH", library.parent_path());
  for (const fs::path& one : {library, library.parent_path() / "libopscope_preload.so"})
    append_to_variable("LD_PRELOAD", has_space ? one.filename() : one);
  // Otherwise a program built with ASan would refuse to start.
  append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}

std::string as_typed(const fs::path& path) {
  std::error_code error;
  const std::string relative = fs::relative(path, error);
  const bool nearby = !error && !relative.empty() && !relative.starts_with("..") && !relative.starts_with('-');
  return exporters::shell_word(nearby ? relative : path.string());
}

// Leaves out small recordings: a DataLoader may start new workers for every epoch, and each worker leaves one.
Paths main_recordings(const std::vector<trace::FileInfo>& file_infos) {
  const uint64_t max_spans = std::ranges::max_element(file_infos, {}, &trace::FileInfo::spans)->spans;
  Paths paths;
  for (const trace::FileInfo& file_info : file_infos) {
    const bool matters = file_info.metadata.contains("rank") || file_info.spans >= max_spans / kSmallRecordingRatio;
    if (matters) paths.push_back(file_info.path);
  }
  return paths;
}

bool fill_their_folder(const std::vector<trace::FileInfo>& file_infos) {
  const fs::path folder = fs::path(file_infos.front().path).parent_path();
  std::error_code error;
  const auto is_inside = [&](const trace::FileInfo& file_info) {
    return fs::path(file_info.path).parent_path() == folder;
  };
  return file_infos.size() > 1 && std::ranges::all_of(file_infos, is_inside) &&
         std::distance(fs::directory_iterator(folder, error), {}) == std::ssize(file_infos);
}

std::string next_steps(const std::vector<trace::FileInfo>& file_infos) {
  const bool whole_folder = fill_their_folder(file_infos);
  const Paths paths =
      whole_folder ? Paths{fs::path(file_infos.front().path).parent_path()} : main_recordings(file_infos);
  std::string inputs;
  for (const std::string& path : paths) inputs += " " + as_typed(path);

  std::string text = fmt::format("Next:\n  opscope explain{0}\n  opscope summary{0}\n", inputs);
  const auto mode = file_infos.front().metadata.find("mode");
  if (mode == file_infos.front().metadata.end() || mode->second != "stats") {
    text += fmt::format("  opscope export{} -o trace.json    # then open it at https://ui.perfetto.dev\n", inputs);
  }
  if (!whole_folder && paths.size() < file_infos.size()) {
    text += fmt::format(
        "Other processes, such as a DataLoader's workers, left {}. Use `-o runs/` to put all in one folder.\n",
        exporters::count_of(file_infos.size() - paths.size(), "small recording"));
  }
  return text;
}

// Says how the first process that failed ended, and where the threads of all that failed were.
std::string last_moments_text(const std::vector<trace::FileInfo>& file_infos) {
  const auto failed = std::ranges::find_if(file_infos, [](const auto& one) { return one.last_samples != nullptr; });
  const std::string places = exporters::last_places_text(file_infos, kMaxLastPlaces);
  if (places.empty()) return "";
  const std::string ending = describe(failed->ending);
  const std::string memory = analysis::describe_last_memory(*failed);
  return places + (ending.empty() ? "" : fmt::format("The job {}.", exporters::printable(ending))) +
         (memory.empty() ? "" : fmt::format(" Its resident memory was {}.", memory)) + "\n";
}

void print_results(const Paths& recordings) {
  if (recordings.empty()) {
    warn(
        "nothing was recorded. If no warning above says why, check that the command loads LibTorch, that its Python "
        "has opscope installed, and that TORCH_DEVICE_BACKEND_AUTOLOAD is not 0. `opscope doctor` checks the set-up");
    return;
  }
  analysis::SummaryQuery query;
  query.top = kTopRows;
  // A scheduler may be waiting for the exit status, so only the end of a very large recording is read.
  uint64_t size = 0;
  for (const std::string& path : recordings) size += fs::file_size(path);
  trace::Selection part;
  if (size > kMaxBytesToRead) {
    part.from_ns = -60'000'000'000;
    warn("the recording is large, so this table covers only the last minute; `opscope summary` reads all of it");
  }
  const analysis::Summary summary = read_summary({recordings, part}, query);
  // On stderr, so that stdout carries the command's output alone.
  const std::string text =
      fmt::format("\n{}{}{}\n{}", exporters::summary_text(summary), exporters::in_flight_text(summary.file_infos),
                  last_moments_text(summary.file_infos), next_steps(summary.file_infos));
  std::fputs(text.c_str(), stderr);
}

}  // namespace

int run_command(const std::map<std::string, std::string>& flags, const std::vector<std::string>& command) {
  pass_options(flags);
  preload_libraries(command.front());
  std::optional<plugin::RunList> list(std::in_place);
  const ChildEnding ending = run_child(command, [&](pid_t pid, int status) { list->note_ending(pid, status); });
  // Whatever goes wrong from here on, the exit status is the command's.
  try {
    const Paths recordings = list->finish_recordings();
    list.reset();
    allow_interruption(ending);
    if (ending.started) print_results(recordings);
  } catch (const std::exception& failure) {
    warn(exporters::printable(failure.what()));
  }
  list.reset();
  return end_like(ending);
}

}  // namespace opscope::cli
