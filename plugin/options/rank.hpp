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

// The rank according to the launcher's environment variables, and according to the process group.
std::optional<Rank> rank_in_variables();
std::optional<Rank> rank_in_group();

// A world size of 1 does not count, because Slurm also reports it for a task that then starts ranks of its own.
inline bool is_one_of_several(const std::optional<Rank>& rank) { return rank && rank->world_size > 1; }

// How many ranks the job has on this host. This is a guess if the launcher's variables do not say.
uint32_t ranks_on_host(uint32_t world_size);

// The text for `{rank}`: the launcher's variable exactly as written, which a rank's workers inherit. Without such a
// variable, it is the rank in the process group.
std::string rank_in_paths();
// The values of all rank variables, joined. If a child's string equals its parent's, the child only inherited them.
std::string rank_variables();

void note_process_group(Rank rank);
// Whether the variables or a process group show that this process will run collectives.
bool is_distributed();

// Whether this process is torchrun.
bool is_launcher();
// How many times torchrun has restarted the job.
uint32_t restart_count();

}  // namespace opscope::plugin
