#include "plugin/session/run_facts.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "analysis/wording.hpp"
#include "base/environment.hpp"
#include "base/process.hpp"
#include "exporters/text/text.hpp"
#include "hooks/tracks.hpp"
#include "recording/format/layout.hpp"

namespace opscope::plugin {
namespace {

// The pid of the process whose rank came from the launcher's variables. It is a pid and not a flag, so that it does not
// apply to a forked child. It publishes no data, so relaxed order is enough.
std::atomic<pid_t> labelled_by_variables{0};

// Settings that are meant for debugging, and slow a job down.
constexpr auto kDebugVariables = std::to_array<std::pair<const char*, const char*>>(
    {{"CUDA_LAUNCH_BLOCKING", "1"}, {"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"}, {"TORCH_DISTRIBUTED_DEBUG", "DETAIL"}});

bool inherits_rank(std::optional<ParentSession> parent) {
  if (!parent) parent = ParentSession::from_environment();
  return parent && parent->parent_pid != getpid() && parent->rank_variables == rank_variables();
}

std::string command_line() {
  std::string line;
  for (const std::string& word : command_words()) line += (line.empty() ? "" : " ") + exporters::shell_word(word);
  return analysis::shortened(line, recording::kMaxNameSize);
}

std::string python_version() {
  const auto version = reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "Py_GetVersion"));
  const std::string text = version != nullptr ? version() : "";
  return text.substr(0, text.find(' '));
}

// The output path is left out, because a recording may be shared with others, and its reader knows its name anyway.
std::string options_given(const Options& options) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : options.given) {
    if (name != "output") settings.push_back(name + "=" + exporters::shell_word(value));
  }
  return fmt::format("{}", fmt::join(settings, " "));
}

}  // namespace

hooks::Metadata describe_run(const Options& options, uint64_t run_index, const char* torch_version) {
  hooks::Metadata metadata{{"command", command_line()},
                           {"host", host_name()},
                           {"opscope", OPSCOPE_VERSION},
                           {"options", options_given(options)},
                           {"program", program_invocation_short_name},
                           {"python", python_version()},
                           {"run_index", std::to_string(run_index)},
                           {"torch", torch_version}};
  if (utsname system{}; uname(&system) == 0)
    metadata["os"] = fmt::format("{} {} {}", system.sysname, system.release, system.machine);
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0)
    metadata["cores"] = std::to_string(CPU_COUNT(&cores));
  for (const char* name : {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}) metadata[name] = environment_variable(name);
  for (const auto& [name, value] : kDebugVariables) {
    if (environment_variable(name) == value) metadata[fmt::format("debug.{}={}", name, value)] = "on";
  }
  if (options.mode == recording::Mode::kStats) metadata["device"] = "off";
  std::erase_if(metadata, [](const auto& entry) { return entry.second.empty(); });
  return metadata;
}

void describe_rank(const std::optional<ParentSession>& parent, hooks::Metadata& metadata) {
  const auto label = [&](Rank rank) {
    metadata["rank"] = std::to_string(rank.number);
    if (rank.world_size != 0) metadata["world_size"] = std::to_string(rank.world_size);
    if (restart_count() > 0) metadata["restart"] = std::to_string(restart_count());
  };
  bool is_settled = false;
  if (const auto rank = rank_in_variables(); rank && !inherits_rank(parent)) {
    label(*rank);
    is_settled = is_one_of_several(rank);
  }
  labelled_by_variables.store(is_settled ? getpid() : 0, std::memory_order_relaxed);
  if (const auto rank = rank_in_group(); rank && !is_settled) label(*rank);
}

void record_rank(Rank rank) {
  if (labelled_by_variables.load(std::memory_order_relaxed) == getpid()) return;
  hooks::tracks::set_metadata("rank", std::to_string(rank.number));
  hooks::tracks::set_metadata("world_size", std::to_string(rank.world_size));
}

void record_thread_counts(const hooks::TorchHook& hook) {
  int within = 0;
  int between = 0;
  hook.count_threads(&within, &between);
  hooks::tracks::set_metadata("num_threads", std::to_string(within));
  hooks::tracks::set_metadata("num_interop_threads", std::to_string(between));
}

}  // namespace opscope::plugin
