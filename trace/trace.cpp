#include "trace/trace.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "recording/failure.hpp"
#include "recording/reader.hpp"
#include "trace/recording_source.hpp"

namespace opscope::trace {
namespace {

namespace fs = std::filesystem;

// Above every pid that Linux gives.
constexpr uint32_t kFirstSparePid = 1 << 23;
constexpr uint64_t kMaxOffsetNs = uint64_t{1} << 61;

}  // namespace

Trace::Trace(const std::vector<std::string>& inputs) {
  if (inputs.empty()) throw BadUsage("no input; name a recording or a folder of them");
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (fs::is_directory(input, ignored)) {
      add_folder(input);
    } else {
      add_file(input);
    }
  }
  std::stable_sort(sources_.begin(), sources_.end(),
                   [](const auto& a, const auto& b) { return a->start_wall_ns() < b->start_wall_ns(); });
}

void Trace::add_file(const std::string& path) {
  // A file that is named twice, or is also in a named folder, must not count twice.
  std::error_code error;
  const std::string real_path = fs::canonical(path, error).string();
  if (!error && real_paths_.contains(real_path)) return;
  sources_.push_back(open_recording(path));
  real_paths_.insert(real_path);
}

void Trace::add_folder(const std::string& folder) {
  std::error_code error;
  std::vector<fs::path> paths(fs::directory_iterator(folder, error), {});
  if (error) throw Failure("{}: cannot list the folder: {}", folder, error.message());
  std::sort(paths.begin(), paths.end());

  bool found = false;
  std::string last_failure;
  for (const fs::path& path : paths) {
    if (!fs::is_regular_file(path, error) || path.filename().string().starts_with("._")) continue;
    if (path.extension() != ".opscope" && !recording::is_recording(File(path.string(), O_RDONLY))) continue;
    try {
      add_file(path.string());
      found = true;
    } catch (const Failure& failure) {
      skipped_.push_back(last_failure = failure.what());
    }
  }
  if (found) return;
  if (!last_failure.empty()) throw Failure("{}", last_failure);
  throw Failure("{}: no recording in this folder; name the folder that holds them, or a file", folder);
}

std::vector<Report> Trace::read(Sink& sink, const Progress& progress) {
  std::vector<Report> reports;
  std::set<uint32_t> pids;
  uint32_t spare_pid = kFirstSparePid;
  for (const auto& source : sources_) {
    // Recordings from two hosts, or two from one process, can share a pid. Their tracks must stay apart.
    Process process = source->process();
    if (process.pid == 0 || process.pid >= kFirstSparePid || !pids.insert(process.pid).second) {
      process = {spare_pid++, fmt::format("{} (pid {})", process.name, process.pid)};
    }
    sink.process(process);

    const Progress share = [&](double done) {
      if (progress) progress((static_cast<double>(reports.size()) + done) / static_cast<double>(sources_.size()));
    };
    const uint64_t offset_ns = static_cast<uint64_t>(source->start_wall_ns()) - static_cast<uint64_t>(start_wall_ns());
    reports.push_back(source->read(sink, static_cast<int64_t>(std::min(offset_ns, kMaxOffsetNs)), share));
  }
  return reports;
}

}  // namespace opscope::trace
