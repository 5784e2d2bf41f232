// What a recording says of the process that made it. Any thread may call these.
#pragma once

#include "hooks/torch/abi.hpp"
#include "plugin/options/options.hpp"
#include "plugin/options/rank.hpp"
#include "plugin/session/parent_session.hpp"

namespace opscope::plugin {

// Of the environment, it takes only the variables that set numbers of threads.
hooks::Metadata describe_run(const Options& options, uint64_t run_index, const char* torch_version);

// Adds "rank" and "world_size", if it is one, and "restart".
void describe_rank(const std::optional<ParentSession>& parent, hooks::Metadata& metadata);

// Labels the live recording with its process group's rank, unless the variables have done so.
void record_rank(Rank rank);

// Asking starts LibTorch's thread pools, so this waits until the job starts the profiler itself, ends a step, or ends.
void record_thread_counts(const hooks::TorchHook& hook);

}  // namespace opscope::plugin
