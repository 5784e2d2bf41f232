#include "plugin/options/earlier_runs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <vector>

#include "base/failure.hpp"
#include "base/scratch.hpp"
#include "base/text.hpp"
#include "recording/live/live_mapping.hpp"
#include "recording/live/live_reader.hpp"
#include "recording/live/recover.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::plugin {
namespace {

namespace fs = std::filesystem;
using recording::live_path_of;

constexpr std::string_view kCrashed = "crashed";
constexpr size_t kCrashesKept = 3;

using Numbered = std::map<uint64_t, std::vector<fs::path>>;

// Finds the files named run.SUFFIX.opscope beside run.opscope, keyed by SUFFIX.
std::map<std::string, fs::path> suffixed_files(const fs::path& path) {
  const std::string start = path.stem().string() + ".";
  const std::string end = path.extension();
  std::map<std::string, fs::path> found;
  for (const fs::path& other : paths_in(path.parent_path())) {
    const std::string name = other.filename();
    if (name.size() > start.size() + end.size() && name.starts_with(start) && name.ends_with(end))
      found[name.substr(start.size(), name.size() - start.size() - end.size())] = other;
  }
  return found;
}

// Finds the files named run.LABEL-N.opscope and run.LABEL-N.PID.opscope, keyed by N.
Numbered labelled_files(const fs::path& path, std::string_view label) {
  Numbered numbered;
  const std::string start = fmt::format("{}-", label);
  for (const auto& [suffix, file] : suffixed_files(path)) {
    if (!suffix.starts_with(start)) continue;
    const auto parts = split(suffix.substr(start.size()), '.');
    const auto number = parts.empty() ? std::nullopt : parse_number<uint32_t>(parts[0]);
    // A file with anything else in its name was renamed by the user, so it is left alone.
    if (number &&
        (parts.size() == 1 || (parts.size() == 2 && parts[1].find_first_not_of("0123456789-") == parts[1].npos)))
      numbered[*number].push_back(file);
  }
  return numbered;
}

void remove_recording(const fs::path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  if (!recording::is_recording(file)) return;
  recording::remove_live_file(live_path_of(path.string()));
  unlink(path.c_str());
}

void move_recording(const File& file, const fs::path& from, const fs::path& to) {
  recording::recover_live_file(file, from);
  std::error_code none_left;
  fs::rename(live_path_of(from.string()), live_path_of(to.string()), none_left);
  fs::rename(from, to);
}

// Calls visit(file, path, suffix) for each run.PID.opscope of an earlier job, while holding that file's lock.
template <typename Visit>
void for_each_beside(const fs::path& path, const Belongs& is_of_this_job, Visit visit) {
  for (const auto& [suffix, other] : suffixed_files(path)) {
    if (suffix.find_first_not_of("0123456789-") != std::string::npos) continue;
    const File file(other, O_RDWR | O_NONBLOCK);
    if (recording::opening_metadata(file, kBesideKey) == path.filename().string() && !is_of_this_job(file, other) &&
        recording::lock_for_writing(file)) {
      visit(file, other, "." + suffix);
    }
  }
}

// Keeps the latest crashes, and the largest older one: in a restart loop, the first crash after a long run matters
// most.
void remove_old_crashes(const fs::path& path) {
  Numbered old = labelled_files(path, kCrashed);
  if (old.size() <= kCrashesKept) return;
  old.erase(std::prev(old.end(), kCrashesKept), old.end());
  old.erase(std::ranges::max_element(old, {}, [](const auto& crash) {
    uint64_t size = 0;
    for (const fs::path& file : crash.second) size += File(file, O_RDONLY | O_NONBLOCK).size();
    return size;
  }));
  for (const auto& [number, files] : old) {
    std::ranges::for_each(files, remove_recording);
    warn(fmt::format("{}: was removed, because opscope keeps only the latest {} crashes and the largest older one",
                     files.front().string(), kCrashesKept));
  }
}

void keep_all(const File& file, const fs::path& path, const Belongs& is_of_this_job, std::string_view label,
              std::string_view maker) {
  const fs::path kept = next_labelled_path(path, label);
  for_each_beside(path, is_of_this_job, [&](const File& other, const fs::path& from, const std::string& suffix) {
    move_recording(other, from, with_suffix(kept, suffix));
  });
  move_recording(file, path, kept);
  warn(fmt::format("{}: was left by {}, and is kept as {}", path.string(), maker, kept.filename().string()));
}

}  // namespace

fs::path with_suffix(const fs::path& path, const std::string& suffix) {
  return path.parent_path() / (path.stem().string() + suffix + path.extension().string());
}

std::string next_labelled_path(const std::string& path, std::string_view label) {
  const Numbered taken = labelled_files(path, label);
  return with_suffix(path, fmt::format(".{}-{}", label, taken.empty() ? 1 : taken.rbegin()->first + 1));
}

void keep_latest(const std::string& path, std::string_view label, size_t count) {
  for (Numbered all = labelled_files(path, label); all.size() > count; all.erase(all.begin()))
    std::ranges::for_each(all.begin()->second, remove_recording);
}

bool holds_a_crash(const File& file, const std::string& path) {
  if (file.size() == 0) return false;
  recording::Ending ending = recording::read_ending(file);
  if (const auto stop = recording::read_stop(file)) {
    return (stop->flags & recording::kFailed) != 0 ||
           (ending.kind == recording::EndingKind::kSignal && !ending.is_orderly());
  }
  const auto side = recording::read_live_header(live_path_of(path));
  if (side && side->file.id == recording::id_of(file)) ending = side->ending;
  return !ending.is_orderly();
}

void keep_as_crashed(const File& file, const fs::path& path, const Belongs& is_of_this_job) {
  keep_all(file, path, is_of_this_job, kCrashed, "a job that died");
  remove_old_crashes(path);
}

void keep_as_earlier(const File& file, const fs::path& path, const Belongs& is_of_this_job) {
  keep_all(file, path, is_of_this_job, "earlier", "an earlier attempt");
}

bool has_crash_beside(const fs::path& path, const Belongs& is_of_this_job) {
  bool found = false;
  for_each_beside(path, is_of_this_job, [&](const File& file, const fs::path& other, const std::string& /*suffix*/) {
    found = found || holds_a_crash(file, other);
  });
  return found;
}

void remove_beside(const fs::path& path, const Belongs& is_of_this_job) {
  for_each_beside(path, is_of_this_job, [](const File& /*file*/, const fs::path& other, const std::string& /*suffix*/) {
    remove_recording(other);
  });
}

}  // namespace opscope::plugin
