// Turns the `output` option into a file of this process's own. Any number of threads and processes may call it.
#pragma once

#include <string>

#include "base/file.hpp"

namespace opscope::plugin {

// The default if `output` is empty, and with its placeholders still in it. What looks like one in the name of the
// working directory is written as in {{}rank}, which stands for the text {rank}.
std::string absolute_output(const std::string& output);

// What a recording may do with an older one at its exact path.
enum class Claim {
  kReplace,
  kReplaceEarlierRuns,  // But not one that this same `opscope run` made.
  kBeside,              // The path is its parent's, or that of its own earlier part.
};

struct ClaimedOutput {
  File file;  // Empty, and locked for as long as it is open.
  std::string path;
  std::string beside;  // The name of the file at the exact path that was asked for, if this is not that file.
};

// Replaces an older recording only if `output` is its exact path, no process is writing it, and no other rank of this
// job made it. One that a crash left, or the attempt before an elastic restart, is moved aside first. In the other
// cases it picks a name nearby.
ClaimedOutput claim_output(const std::string& output, Claim claim);

// Throws if claim_output() would, and changes no file.
void check_output(const std::string& output);

// Expands the path that a snapshot was asked for. Throws unless it is free, or holds a finished recording.
std::string snapshot_path(const std::string& asked);

}  // namespace opscope::plugin
