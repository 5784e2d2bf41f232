#include "cli/view/view_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "base/scratch.hpp"

namespace opscope::cli {
namespace view_cache {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxCacheBytes = uint64_t{2} << 30;
constexpr int kMaxFolderDepth = 6;

std::string describe_file(const fs::path& path) {
  struct stat facts {};
  stat(path.c_str(), &facts);
  return fmt::format("{} {} {} {}.{}\n", path.string(), facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                     facts.st_ctim.tv_nsec);
}

fs::path folder_for_views() {
  if (const std::string own = environment_variable("OPSCOPE_CACHE"); !own.empty()) return fs::path(own) / "views";
  if (const std::string all = environment_variable("XDG_CACHE_HOME"); !all.empty())
    return fs::path(all) / "opscope/views";
  const std::string home = environment_variable("HOME");
  return home.empty() ? fs::path() : fs::path(home) / ".cache/opscope/views";
}

}  // namespace
}  // namespace view_cache

std::string fingerprint_of(const Inputs& inputs) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::vector<std::string> lines;
  for (const std::string& given : inputs.paths) {
    const fs::path path = fs::weakly_canonical(given, error);
    lines.push_back(given + view_cache::describe_file(path) + view_cache::describe_file(path.string() + ".live"));
    const auto options =
        fs::directory_options::skip_permission_denied | fs::directory_options::follow_directory_symlink;
    for (fs::recursive_directory_iterator entry(path, options, error); !error && entry != end(entry);
         entry.increment(error)) {
      if (entry.depth() == view_cache::kMaxFolderDepth) entry.disable_recursion_pending();
      lines.push_back(view_cache::describe_file(entry->path()));
    }
  }
  std::ranges::sort(lines);
  return fmt::format("{}{}{}", view_cache::describe_file("/proc/self/exe"), fmt::join(inputs.part_settings, "\n"),
                     fmt::join(lines, ""));
}

ViewCache::ViewCache(const std::string& fingerprint)
    : folder_(view_cache::folder_for_views()), key_(fmt::format("{:016x}", std::hash<std::string>()(fingerprint))) {
  std::error_code ignored;
  std::filesystem::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  struct stat facts {};
  if (stat(folder_.c_str(), &facts) != 0 || facts.st_uid != geteuid() || (facts.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    folder_.clear();
}

File ViewCache::find(const std::string& kind) const {
  if (folder_.empty()) return {};
  File file(path_of(kind), O_RDONLY);
  if (file) futimens(file.descriptor(), nullptr);
  return file;
}

File ViewCache::create() const {
  File file(folder_, O_RDWR | O_TMPFILE, S_IRUSR | S_IWUSR);
  if (!file) file = scratch_file();
  if (!file) throw Failure("cannot create a temporary file: {}; set TMPDIR to another folder", describe_errno(errno));
  return file;
}

void ViewCache::keep(const std::string& kind, const File& file) const {
  namespace fs = std::filesystem;
  if (folder_.empty()) return;
  unlink(path_of(kind).c_str());
  linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.descriptor()).c_str(), AT_FDCWD, path_of(kind).c_str(),
         AT_SYMLINK_FOLLOW);
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::path& path : paths_in(folder_)) files.emplace_back(fs::last_write_time(path, error), path);
  std::ranges::sort(files, std::greater());
  uint64_t bytes = 0;
  for (const auto& [time, path] : files) {
    const uint64_t size = fs::file_size(path, error);
    bytes += error ? 0 : size;
    if (bytes > view_cache::kMaxCacheBytes && path.stem() != key_) fs::remove(path, error);
  }
}

}  // namespace opscope::cli
