// The metadata that describes the process that made a recording. Any thread may call these functions.
#pragma once

#include "hooks/torch/abi.hpp"
#include "plugin/options/options.hpp"
#include "plugin/options/rank.hpp"
#include "plugin/session/parent_session.hpp"

namespace opscope::plugin {

// The only environment variables that it stores are those that set thread counts.
hooks::Metadata describe_run(const Options& options, uint64_t run_index, const char* torch_version);

// If this process is a rank, adds "rank", and "world_size" and "restart" where they apply.
void describe_rank(const std::optional<ParentSession>& parent, hooks::Metadata& metadata);

// Stores the process group's rank in the running recording, unless the launcher's variables already gave the rank.
void record_rank(Rank rank);

// Stores LibTorch's thread counts. Asking for them starts its thread pools, so call this only when the job itself
// starts the profiler, ends a step, or exits.
void record_thread_counts(const hooks::TorchHook& hook);

}  // namespace opscope::plugin
