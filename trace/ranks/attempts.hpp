// Tells which processes ran together, where a folder holds a job's restarts or reruns. Any thread may call these.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

// The indices of processes that were ranks together, in order of rank.
using Attempt = std::vector<size_t>;

// The sources are in order of their start, and so are the attempts.
std::vector<Attempt> find_attempts(std::span<const std::unique_ptr<Source>> sources);

// As in "rank 2" and "ranks 0-2 and 5". The ranks are in order. A long list is cut short.
std::string list_ranks(std::span<const uint32_t> ranks);

}  // namespace opscope::trace
