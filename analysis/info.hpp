// What a trace holds and lacks, added up over its files. Use it from one thread at a time.
#pragma once

#include <vector>

#include "trace/trace.hpp"

namespace opscope::analysis {

// One report for all. The path, pid and metadata are kept only if there is a single file. The first to describe
// a device speaks for it. It is complete only if each file is, and no input was left unread.
trace::FileInfo combine(const std::vector<trace::FileInfo>& file_infos);

inline std::vector<trace::FileInfo> inspect(trace::Trace& trace, const trace::Progress& progress = {}) {
  trace::Consumer discard;
  return trace.read(discard, progress);
}

}  // namespace opscope::analysis
