#include "plugin/options/output_path.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/failure.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "plugin/control/run_list.hpp"
#include "plugin/options/earlier_runs.hpp"
#include "plugin/options/rank.hpp"
#include "recording/live/live_mapping.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::plugin {
namespace {

namespace fs = std::filesystem;
using recording::live_path_of;

constexpr int kMaxAttempts = 100'000;

[[noreturn]] void fail_to_write(const fs::path& path, int error) {
  throw Failure("{}: cannot write the recording: {}; {}", path.string(), describe_errno(error),
                error == ENOENT ? "create its folder, or choose another output" : "choose another output");
}

struct Wanted {
  fs::path path;
  bool exact;
  bool has_pid;
};

constexpr std::array<std::string_view, 4> kPlaceholders{"{pid}", "{rank}", "{host}", "{{}"};

// Replaces each placeholder with replace(its index in kPlaceholders), in one pass.
template <typename Replace>
std::string substitute(std::string_view text, Replace replace) {
  std::string out;
  while (!text.empty()) {
    const auto* found = std::ranges::find_if(kPlaceholders, [&](auto one) { return text.starts_with(one); });
    const bool is_one = found != kPlaceholders.end();
    out += is_one ? replace(static_cast<size_t>(found - kPlaceholders.begin())) : std::string(1, text.front());
    text.remove_prefix(is_one ? found->size() : 1);
  }
  return out;
}

Wanted expand(std::string output) {
  std::error_code error;
  const auto literally = [](size_t index) { return std::string(index == 3 ? "{" : kPlaceholders[index]); };
  const bool folder = output.ends_with('/') || fs::is_directory(substitute(output, literally), error);
  if (folder) output = fs::path(output) / "{host}-{pid}.opscope";
  const std::array<std::string, 4> values{std::to_string(getpid()), rank_in_paths(), host_name(), "{"};
  const std::string expanded = substitute(output, [&](size_t index) { return values[index]; });
  const fs::path path = fs::absolute(expanded);
  if (folder && !fs::create_directories(path.parent_path(), error) && error) fail_to_write(path, error.value());
  return {path, expanded == substitute(output, literally), mentions(output, "{pid}")};
}

// Returns another name to try: for run.opscope, first run.PID.opscope and then run.PID-2.opscope. A name that already
// contains the pid gets only the number.
fs::path nearby(const Wanted& wanted, int attempt) {
  if (wanted.has_pid) return with_suffix(wanted.path, fmt::format("-{}", attempt + 1));
  return with_suffix(wanted.path,
                     attempt == 1 ? fmt::format(".{}", getpid()) : fmt::format(".{}-{}", getpid(), attempt));
}

void check_replaceable(const File& file, const fs::path& path) {
  if (!file.is_regular()) throw Failure("{}: is not a regular file; choose another output", path.string());
  if (file.size() > 0 && !recording::is_recording(file)) {
    throw Failure(
        "{}: exists and is not a recording, so opscope will not replace it; remove it or choose another output",
        path.string());
  }
}

bool was_made_by_this_run(const File& file) {
  return std::ranges::any_of(read_run_list(), [&](const std::string& path) { return file.is_at(path); });
}

bool is_of_another_process(const File& file) { return file.size() > 0 && recording::writer_of(file) != getpid(); }

// A launcher starts its ranks together, but one rank may finish before another has loaded torch.
bool is_of_another_rank(const File& file, const fs::path& path) {
  return is_one_of_several(rank_in_variables()) && is_of_another_process(file) && is_newer_than_this_process(path);
}

// Opens and locks an empty file at `path`. The File converts to false if the path belongs to another process.
File claim_exact(const fs::path& path, Claim claim) {
  const Belongs is_of_this_job = [claim](const File& file, const fs::path& its_path) {
    return (claim == Claim::kReplaceEarlierRuns && was_made_by_this_run(file)) || is_of_another_rank(file, its_path);
  };
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    File file(path, O_RDWR | O_CREAT | O_NONBLOCK);
    if (!file) fail_to_write(path, errno);
    if (!recording::lock_for_writing(file)) break;
    if (!file.is_at(path)) continue;  // Another process moved it aside before we had the lock.
    check_replaceable(file, path);
    if (is_of_this_job(file, path)) break;
    const fs::path real = fs::canonical(path);
    if (holds_a_crash(file, real) || (file.size() > 0 && has_crash_beside(real, is_of_this_job))) {
      keep_as_crashed(file, real, is_of_this_job);
      continue;
    }
    if (restart_count() > 0 && is_of_another_process(file)) {
      keep_as_earlier(file, real, is_of_this_job);
      continue;
    }
    if (file.size() == 0) return file;
    remove_beside(real, is_of_this_job);
    // Prefer unlinking to truncating. ext4 flushes a truncated file when it is closed, which would make the stop slow
    // after a long run.
    if (unlink(real.c_str()) == 0) continue;
    if (!file.truncate(0)) fail_to_write(path, errno);
    return file;
  }
  return {};
}

File claim_new(const fs::path& path) {
  File file(path, O_RDWR | O_CREAT | O_EXCL);
  if (!file && errno != EEXIST) fail_to_write(path, errno);
  return file && recording::lock_for_writing(file) ? std::move(file) : File();
}

// A live file is useless without its recording, and it would block the new recording's live file.
void remove_orphan_live_file(const std::string& path) {
  recording::Magic magic{};
  File(live_path_of(path), O_RDONLY | O_NONBLOCK).read_at(0, &magic, sizeof magic);  // Zeros if empty or a dead link.
  if (magic == recording::kLiveMagic || magic == recording::Magic{}) recording::remove_live_file(live_path_of(path));
}

}  // namespace

std::string absolute_output(const std::string& output) {
  if (output.starts_with('/')) return output;
  const auto escaped = [](size_t index) { return "{{}" + std::string(kPlaceholders[index].substr(1)); };
  return fs::path(substitute(fs::current_path().string(), escaped)) /
         (output.empty() ? "opscope-{pid}.opscope" : output);
}

std::string snapshot_path(const std::string& asked) {
  const Wanted wanted = expand(asked);
  const File existing(wanted.path, O_RDONLY | O_NONBLOCK);
  if (!existing) return wanted.path;
  if (!wanted.exact) return next_labelled_path(wanted.path, "snapshot");
  check_replaceable(existing, wanted.path);
  if (holds_a_crash(existing, wanted.path)) {
    throw Failure("{}: is still being written, or is the recording of a job that crashed; choose another path",
                  wanted.path.string());
  }
  return wanted.path;
}

ClaimedOutput claim_output(const std::string& output, Claim claim) {
  const Wanted wanted = expand(output);
  fs::path path = wanted.path;
  File file = !wanted.exact ? claim_new(path) : (claim == Claim::kBeside ? File() : claim_exact(path, claim));
  for (int attempt = 1; !file; ++attempt) {
    if (attempt > kMaxAttempts) fail_to_write(wanted.path, EEXIST);
    path = nearby(wanted, attempt);
    file = claim_new(path);
  }
  const bool is_beside = wanted.exact && path != wanted.path;
  if (is_beside && claim != Claim::kBeside && (claim == Claim::kReplace || !is_under_run())) {
    warn(
        fmt::format("{}: belongs to another process; recording to {}", wanted.path.string(), path.filename().string()));
  }
  const std::string real = fs::canonical(path);
  remove_orphan_live_file(real);
  add_to_run_list(real);
  return {std::move(file), real, is_beside ? wanted.path.filename() : ""};
}

void check_output(const std::string& output) {
  const Wanted wanted = expand(output);
  if (wanted.exact) {
    const File existing(wanted.path, O_RDWR | O_NONBLOCK);
    if (existing) return check_replaceable(existing, wanted.path);
    if (errno != ENOENT) fail_to_write(wanted.path, errno);
  }
  std::string probe = wanted.path.parent_path() / ".opscope-XXXXXX";
  const int descriptor = mkstemp(probe.data());
  if (descriptor < 0) fail_to_write(wanted.path, errno);
  close(descriptor);
  unlink(probe.c_str());
}

}  // namespace opscope::plugin
