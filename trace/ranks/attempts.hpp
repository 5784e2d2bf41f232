// Groups the ranks in a folder into attempts. An attempt is one launch of a distributed job; a folder holds several if
// the job was restarted or run again.
//
// Only ranks with the same world size are grouped. If each rank has the same number of recordings, every rank's n-th
// recording belongs to the n-th attempt. Otherwise the recordings are grouped by when they ran.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trace/model/source.hpp"

namespace opscope::trace {

// The indices of the processes of one attempt, sorted by rank.
using Attempt = std::vector<size_t>;

// `sources` must be sorted by start time. The attempts are returned in order of start time too.
std::vector<Attempt> find_attempts(std::span<const std::unique_ptr<Source>> sources);

// Formats sorted ranks for a message, as in "rank 2" or "ranks 0-4 and 7". A long list ends in "and N more".
std::string list_ranks(std::span<const uint32_t> ranks);

}  // namespace opscope::trace
