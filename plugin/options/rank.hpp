// Which rank of a distributed job this process is. Any thread may call these.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opscope::plugin {

struct alignas(8) Rank {
  uint32_t number = 0;
  uint32_t world_size = 0;  // 0 if unknown.
};

// As its launcher says, and as its process group does.
std::optional<Rank> rank_in_variables();
std::optional<Rank> rank_in_group();

// A world of one is also what Slurm says of a task that goes on to start ranks of its own.
inline bool is_one_of_several(const std::optional<Rank>& rank) { return rank && rank->world_size > 1; }

// How many ranks the job has on this host. A guess, if its launcher does not say.
uint32_t ranks_on_host(uint32_t world_size);

// For `{rank}`: the launcher's variable as it is spelt, which a rank's workers inherit, or else by the process group.
std::string rank_in_paths();
// Equal in two processes if one has its rank's variables only from the other.
std::string rank_variables();

void note_process_group(Rank rank);
// Whether the variables or a process group say that it will have collectives.
bool is_distributed();

// Whether this process is torchrun.
bool is_launcher();
// How often torchrun has started the job again.
uint32_t restart_count();

}  // namespace opscope::plugin
