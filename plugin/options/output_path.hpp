// Turns the `output` option into a file that only this process writes. An *exact* path is one that names a file and has
// no placeholder such as {pid}. Any number of threads and processes may call these functions.
#pragma once

#include <string>

#include "base/file.hpp"

namespace opscope::plugin {

// Makes `output` absolute, or returns the default if it is empty. Placeholders are not expanded. If the working
// directory's name contains text such as {rank}, that text is escaped as {{}rank}.
std::string absolute_output(const std::string& output);

// What a new recording may do with an older one at its exact path.
enum class Claim {
  kReplace,
  kReplaceEarlierRuns,  // Replace it, unless this same `opscope run` made it.
  kBeside,              // Keep it: it is the parent's recording, or an earlier part of this run.
};

struct ClaimedOutput {
  File file;  // Empty, and locked for as long as it is open.
  std::string path;
  std::string beside;  // If another path had to be chosen, the file name of the exact path that was asked for.
};

// Creates the file for a recording. It replaces an older recording only if `output` is that recording's exact path, no
// process is writing it, and no other rank of this job made it. Otherwise it picks a similar name. The recording of a
// crash, or of the attempt before an elastic restart, is renamed and kept.
ClaimedOutput claim_output(const std::string& output, Claim claim);

// Throws if claim_output() would, and changes no file.
void check_output(const std::string& output);

// Expands the path given for a snapshot. Throws unless the path is free or holds a finished recording.
std::string snapshot_path(const std::string& asked);

}  // namespace opscope::plugin
