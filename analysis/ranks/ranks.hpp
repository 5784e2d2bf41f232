// What the ranks of a distributed job cost each other: stragglers, hangs, and communication that compute does not hide.
// Use it from one thread at a time, but for read().
#pragma once

#include <string>
#include <vector>

#include "analysis/finding.hpp"
#include "analysis/ranks/rank_record.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

class RankStudy {
 public:
  explicit RankStudy(trace::Trace& trace) : trace_(trace), records_(trace.processes().size()) {}

  // Trace::read_one(), which also takes note of the collectives. Threads may read different processes at once.
  trace::FileInfo read(size_t process, trace::Sink& sink, const trace::Progress& progress = {});
  // Once all are read. It reads each straggler and one of its peers again. An overlap that is no problem is a note.
  std::vector<Finding> findings(std::vector<std::string>& notes);

 private:
  trace::Trace& trace_;
  std::vector<RankRecord> records_;
};

}  // namespace opscope::analysis
