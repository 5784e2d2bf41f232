// `opscope info`: what a trace's files contain, and what is missing from them.
#pragma once

#include <vector>

#include "trace/trace.hpp"

namespace opscope::analysis {

// Adds up the FileInfo of several files. The path, pid and metadata are kept only if there is a single file. Each
// device's description comes from the first file that has one. The result is complete only if every file is complete
// and no input was left unread.
trace::FileInfo combine(const std::vector<trace::FileInfo>& file_infos);

// Reads the whole trace, and returns the FileInfo of each file.
inline std::vector<trace::FileInfo> inspect(trace::Trace& trace, const trace::Progress& progress = {}) {
  trace::Consumer discard;
  return trace.read(discard, progress);
}

}  // namespace opscope::analysis
