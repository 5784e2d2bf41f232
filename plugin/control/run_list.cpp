#include "plugin/control/run_list.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <map>
#include <set>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "base/scratch.hpp"
#include "base/text.hpp"
#include "plugin/options/options.hpp"
#include "recording/live/recover.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::plugin {
namespace {

constexpr std::string_view kFolderPrefix = "opscope-run-";
constexpr const char* kListName = "list";
constexpr const char* kLostSuffix = "-lost";

std::string list_path() { return environment_variable(kRunListVariable); }

bool append_path(const File& list, const std::string& path) {
  return list && may_grow_to(list.size() + path.size() + 1) && list.write({path.c_str(), path.size() + 1});
}

// An `opscope run` that is killed cannot remove its folder. Folders under a minute old are skipped, because their owner
// may not have taken its lock yet.
void remove_abandoned_folders() {
  for (const std::filesystem::path& path : paths_in(temporary_folder())) {
    struct stat status {};
    if (!path.filename().string().starts_with(kFolderPrefix) || lstat(path.c_str(), &status) != 0 ||
        !S_ISDIR(status.st_mode) || status.st_uid != geteuid() || std::time(nullptr) - status.st_mtime < 60) {
      continue;
    }
    std::error_code ignored;
    if (const File list(path / kListName, O_RDONLY); list && !recording::is_being_written(list))
      std::filesystem::remove_all(path, ignored);
  }
}

}  // namespace

bool is_under_run() { return !list_path().empty(); }

void add_to_run_list(const std::string& recording) {
  if (!append_path(File(list_path(), O_WRONLY | O_APPEND), recording)) return;
  const File awaited(fmt::format("{}.{}", list_path(), getpid()), O_WRONLY | O_CREAT);
}

void withdraw_from_run_list(const std::string& recording) {
  if (is_under_run()) append_path(File(list_path() + kLostSuffix, O_WRONLY | O_APPEND | O_CREAT), recording);
}

std::vector<std::string> read_run_list() { return split(read_small_file(list_path()), '\0'); }

RunList::RunList() : folder_(temporary_folder() / (std::string(kFolderPrefix) + "XXXXXX")) {
  remove_abandoned_folders();
  if (mkdtemp(folder_.data()) != nullptr) lock_ = File(path_ = folder_ + "/" + kListName, O_RDWR | O_CREAT);
  if (!lock_)
    throw Failure("{}: cannot create a temporary folder: {}; set TMPDIR to a writable folder", folder_,
                  describe_errno(errno));
  recording::lock_for_writing(lock_);
  setenv(kRunListVariable, path_.c_str(), 1);
}

RunList::~RunList() {
  lock_.close();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void RunList::note_ending(int pid, int wait_status) const {
  const File ended(fmt::format("{}.{}.{}", path_, pid, wait_status), O_WRONLY | O_CREAT);
}

std::vector<std::string> RunList::finish_recordings() const {
  std::map<int, int> statuses;
  for (const std::filesystem::path& path : paths_in(folder_)) {
    const auto parts = split(path.filename().string(), '.');
    if (parts.size() == 3) statuses[parse_number<int>(parts[1]).value_or(0)] = parse_number<int>(parts[2]).value_or(0);
  }
  std::vector<std::string> paths;
  const std::vector<std::string> lost = split(read_small_file(path_ + kLostSuffix), '\0');
  std::set<std::string> seen(lost.begin(), lost.end());
  for (const std::string& path : read_run_list()) {
    const File file(path, O_RDONLY | O_NONBLOCK);
    if (!file || !seen.insert(path).second) continue;
    if (const auto status = statuses.find(recording::writer_of(file)); status != statuses.end()) {
      recording::record_ending(path, status->first, recording::ending_of(status->second));
    } else {
      recording::recover_live_file(path);
    }
    paths.push_back(path);
  }
  return paths;
}

}  // namespace opscope::plugin
