#include "hooks/loader/hook_cache.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "base/file.hpp"
#include "base/scratch.hpp"
#include "hooks/loader/compiler.hpp"
#include "hooks/loader/hook_sources.hpp"

namespace opscope::hooks {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOperatorPart = "hook";

// The part's source, and the headers that it includes.
std::vector<SourceFile> sources_of(std::string_view part) {
  std::vector<SourceFile> sources;
  const auto add = [&](auto is_wanted) {
    for (const SourceFile& file : hook_sources()) {
      const auto same = [&](const SourceFile& other) { return other.name == file.name; };
      if (is_wanted(file.name) && std::none_of(sources.begin(), sources.end(), same)) sources.push_back(file);
    }
  };
  add([&](std::string_view name) { return name == fmt::format("{}.cpp", part); });
  for (size_t index = 0; index < sources.size(); ++index) {
    const std::string_view text = sources[index].text;
    add([&](std::string_view name) { return text.find(fmt::format("#include \"{}\"", name)) != text.npos; });
  }
  return sources;
}

std::string hook_name(const LibTorch& torch, std::string_view part) {
  std::string identity = torch.build;
  for (const SourceFile& file : sources_of(part)) identity += file.text;
  return fmt::format("{}-{:016x}.so", part, std::hash<std::string>{}(identity));
}

// Loading a truncated library raises SIGBUS. The section table comes last in the file, so the file is complete if the
// table is.
bool is_whole_library(const fs::path& path) {
  const File file(path, O_RDONLY);
  ElfW(Ehdr) header{};
  return file.read_at(0, &header, sizeof header) && header.e_shoff != 0 &&
         header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize <= file.size();
}

// Code is loaded from this folder, so in a shared /tmp no other user may have access to it.
fs::path private_temporary_folder() {
  fs::path folder = temporary_folder() / fmt::format("opscope-{}", geteuid());
  mkdir(folder.c_str(), 0700);
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & 077) != 0) {
    throw Failure(
        "found no folder in which to cache the compiled operator hook; set OPSCOPE_CACHE to a writable folder");
  }
  return folder;
}

// A read-only cache is accepted if it already holds the hook, as in an image that was prepared with `opscope doctor`.
fs::path cache_folder(const std::string& name) {
  fs::path folder = environment_variable("OPSCOPE_CACHE");
  const bool asked = !folder.empty();
  if (!asked && !environment_variable("XDG_CACHE_HOME").empty())
    folder = fs::path(environment_variable("XDG_CACHE_HOME")) / "opscope";
  if (folder.empty() && !environment_variable("HOME").empty())
    folder = fs::path(environment_variable("HOME")) / ".cache/opscope";
  std::error_code error;
  if (!folder.empty()) {
    fs::create_directories(folder, error);
    if (is_whole_library(folder / name) || (!error && access(folder.c_str(), W_OK) == 0)) return fs::absolute(folder);
  }
  if (!asked) return private_temporary_folder();
  throw Failure("{}: cannot cache the operator hook in this folder: {}; set OPSCOPE_CACHE to a writable folder",
                folder.string(), error ? error.message() : describe_errno(errno));
}

// Keeps several processes from building the same hook at once. The lock only saves work: without it, each process
// builds in its own folder, and the last rename wins.
class BuildLock {
 public:
  explicit BuildLock(const fs::path& hook) : file_(hook.string() + ".lock", O_RDWR | O_CREAT) {
    while (file_ && flock(file_.descriptor(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  BuildLock(const BuildLock&) = delete;
  BuildLock& operator=(const BuildLock&) = delete;
  ~BuildLock() { flock(file_.descriptor(), LOCK_UN); }  // Closing is not enough: a forked child shares the lock.

 private:
  File file_;
};

class BuildFolder {
 public:
  explicit BuildFolder(const fs::path& hook) {
    std::string name = hook.string() + ".XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw Failure("{}: cannot build the operator hook in this folder: {}; set OPSCOPE_CACHE to a writable folder",
                    hook.parent_path().string(), describe_errno(errno));
    }
    path_ = name;
  }
  BuildFolder(const BuildFolder&) = delete;
  BuildFolder& operator=(const BuildFolder&) = delete;
  ~BuildFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(std::string_view name) const { return path_ / name; }

 private:
  fs::path path_;
};

std::string log_of(const fs::path& hook) { return hook.string() + ".log"; }

std::string first_error_in(const std::string& log) {
  const size_t error = log.find("error");
  const size_t start = error == std::string::npos ? 0 : log.rfind('\n', error) + 1;
  return log.empty() ? "no message" : log.substr(start, std::min<size_t>(log.find('\n', start) - start, 300));
}

void build(const LibTorch& torch, const TorchHeaders& headers, std::string_view part, const fs::path& hook) {
  const BuildFolder folder(hook);
  std::vector<std::string> arguments{"-std=c++20",
                                     "-O2",
                                     "-shared",
                                     "-fPIC",
                                     "-fno-plt",
                                     "-fvisibility=hidden",
                                     fmt::format("-D_GLIBCXX_USE_CXX11_ABI={}", uses_old_string_abi(torch) ? 0 : 1),
                                     "-I" + headers.folder.string(),
                                     "-I" + (headers.folder / "torch/csrc/api/include").string(),
                                     "-Wl,-z,nodelete",
                                     "-o",
                                     folder / "hook.so"};
  for (const SourceFile& source : sources_of(part)) {
    if (!File(folder / source.name, O_WRONLY | O_CREAT).write(source.text)) {
      throw Failure("{}: cannot write the hook's source: {}; free some space or set OPSCOPE_CACHE",
                    hook.parent_path().string(), describe_errno(errno));
    }
    if (source.name.ends_with(".cpp")) arguments.push_back(folder / source.name);
  }
  arguments.push_back(torch.library);
  if (const fs::path c10 = torch.library.parent_path() / "libc10.so"; fs::exists(c10)) arguments.push_back(c10);

  const auto compiler = run_compiler(arguments, folder / "log");
  if (!compiler) {
    throw Failure(
        "no C++ compiler{} to build the {} for torch {}; install one (`apt install g++`, `dnf install "
        "gcc-c++`) or set CXX, or copy {} from a machine that has this torch",
        environment_variable("CXX").empty() ? "" : fmt::format(" at CXX={}", environment_variable("CXX")),
        title_of_part(part), headers.version, hook.string());
  }
  if (!is_whole_library(folder / "hook.so")) {
    const std::string log = log_of(hook);
    fs::rename(folder / "log", log);
    throw Failure(
        "the compiler {} could not build the {} for torch {} ({}); see {}. It needs C++20: set CXX to g++ "
        "11 or clang++ 14 or later, or if this torch is newer than opscope, upgrade opscope",
        *compiler, title_of_part(part), headers.version, first_error_in(read_small_file(log)), log);
  }
  fsync(File(folder / "hook.so", O_RDONLY).descriptor());
  fs::rename(folder / "hook.so", hook);
}

}  // namespace

std::string title_of_part(std::string_view part) {
  return fmt::format("{} hook", part == kOperatorPart ? "operator" : part);
}

fs::path cached_hook(const LibTorch& torch, std::string_view part, bool rebuild) {
  const std::string name = hook_name(torch, part);
  fs::path hook = cache_folder(name) / name;
  if (!rebuild && is_whole_library(hook)) return hook;

  const TorchHeaders headers = find_headers(torch);
  const BuildLock lock(hook);
  if (rebuild || !is_whole_library(hook)) {
    warn(
        fmt::format("building the {} for torch {} (once, in about ten seconds)", title_of_part(part), headers.version));
    build(torch, headers, part, hook);
  }
  return hook;
}

std::optional<fs::path> log_of_failed_build(const LibTorch& torch, std::string_view part) {
  const std::string name = hook_name(torch, part);
  const fs::path hook = cache_folder(name) / name;
  std::error_code ignored;
  if (is_whole_library(hook) || !fs::exists(log_of(hook), ignored)) return std::nullopt;
  return log_of(hook);
}

std::vector<fs::path> cache_other_parts(const LibTorch& torch) {
  std::vector<fs::path> paths;
  for (const SourceFile& file : hook_sources()) {
    const std::string part = fs::path(file.name).stem();
    if (file.name.ends_with(".cpp") && part != kOperatorPart) paths.push_back(cached_hook(torch, part, false));
  }
  return paths;
}

}  // namespace opscope::hooks
