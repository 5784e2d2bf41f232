#include "plugin/options/rank.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>

#include "base/environment.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope::plugin {
namespace {

struct RankVariables {
  const char* rank;
  std::array<const char*, 2> world_size;
};

// The innermost launcher comes first: Slurm may start mpirun, and either may start torchrun.
constexpr std::array<RankVariables, 6> kRankVariables{{{"RANK", {"WORLD_SIZE"}},
                                                       {"OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE"}},
                                                       {"MV2_COMM_WORLD_RANK", {"MV2_COMM_WORLD_SIZE"}},
                                                       {"PMI_RANK", {"PMI_SIZE", "SLURM_NTASKS"}},
                                                       {"PMIX_RANK", {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}},
                                                       {"SLURM_PROCID", {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}}}};

// Each atomic is one self-contained word, so relaxed order is enough. The pid is stored so that a forked child does not
// mistake its parent's rank for its own.
std::atomic<Rank> group_rank{};
std::atomic<pid_t> group_member{0};

std::optional<uint32_t> number_in_variable(const char* name) {
  return name != nullptr ? parse_number<uint32_t>(environment_variable(name)) : std::nullopt;
}

}  // namespace

std::optional<Rank> rank_in_variables() {
  for (const RankVariables& names : kRankVariables) {
    const auto number = number_in_variable(names.rank);
    if (!number) continue;
    const uint32_t size =
        number_in_variable(names.world_size[0]).value_or(number_in_variable(names.world_size[1]).value_or(0));
    return Rank{*number, size > *number ? size : 0};
  }
  return std::nullopt;
}

std::optional<Rank> rank_in_group() {
  if (group_member.load(std::memory_order_relaxed) != getpid()) return std::nullopt;
  return group_rank.load(std::memory_order_relaxed);
}

uint32_t ranks_on_host(uint32_t world_size) {
  constexpr uint32_t kMaxAcceleratorsOnHost = 16;
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE",
                           "MPI_LOCALNRANKS", "SLURM_NTASKS_PER_NODE"}) {
    if (const auto count = number_in_variable(name); count > 0U) return std::min(*count, world_size);
  }
  return std::min(world_size, kMaxAcceleratorsOnHost);
}

std::string rank_in_paths() {
  std::string spelt;
  for (const RankVariables& names : kRankVariables) {
    if (spelt.empty()) spelt = environment_variable(names.rank);
  }
  if (!spelt.empty() && (spelt != "0" || is_one_of_several(rank_in_variables()))) return spelt;
  return std::to_string(rank_in_group().value_or(Rank{}).number);
}

std::string rank_variables() {
  std::string values;
  for (const RankVariables& names : kRankVariables) values += environment_variable(names.rank) + ",";
  return values;
}

void note_process_group(Rank rank) {
  group_rank.store(rank, std::memory_order_relaxed);
  group_member.store(getpid(), std::memory_order_relaxed);
}

bool is_distributed() {
  // In Python, the package reports the process group when it is created. Only other programs need a guess.
  return rank_in_group() || (is_one_of_several(rank_in_variables()) && dlsym(RTLD_DEFAULT, "Py_GetVersion") == nullptr);
}

bool is_launcher() {
  const std::vector<std::string> words = command_words();
  // With --start-method fork, the ranks inherit torchrun's profiler, so torchrun itself must have one.
  for (size_t at = 1; at < words.size(); ++at) {
    if (mentions(words[at - 1] + "=" + words[at], "method=fork")) return false;
  }
  // The interpreter's own flags come before the script or the module.
  const auto word = std::find_if(words.begin() + (words.empty() ? 0 : 1), words.end(),
                                 [](const std::string& one) { return !one.starts_with('-'); });
  return word != words.end() && (*word == "torch.distributed.run" || *word == "torch.distributed.launch" ||
                                 std::filesystem::path(*word).filename() == "torchrun");
}

uint32_t restart_count() { return number_in_variable("TORCHELASTIC_RESTART_COUNT").value_or(0); }

}  // namespace opscope::plugin
