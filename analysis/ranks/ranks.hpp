// The findings that compare the ranks of a distributed job: stragglers and hangs. Call read() for every process, and
// then findings(). docs/ranks.md gives the rules.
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

  // Like Trace::read_with_steps(), and also notes the process's collectives. Threads may read different processes at
  // once.
  trace::FileInfo read(size_t process, trace::Sink& sink, const trace::Progress& progress, trace::Steps& steps);
  // Returns the findings. Each straggler and one of its peers are read again, to see where they differ.
  std::vector<Finding> findings();

 private:
  trace::Trace& trace_;
  std::vector<RankRecord> records_;
};

}  // namespace opscope::analysis
