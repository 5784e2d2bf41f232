// The names and ids under which viewers show processes and tracks, and what a file says about its own completeness.
// Use each object from one thread.
#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "trace/names/foreign_names.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

using trace::kLossCategory;
using trace::kLossName;

// As in "rank 3: python on node7". The host is named only where it tells processes apart.
std::string process_label(const trace::Trace& trace, const trace::Process& process);

// Viewers merge tracks that share an id, and a stream, a lane or a thread that reuses an id has none of its own.
class TrackLabels {
 public:
  // Above every id that Linux gives, and those that stand in for pids.
  static constexpr uint32_t kFirstSpare = 1 << 24;

  struct Label {
    uint32_t tid;  // Positive, and unique within the process.
    std::string name;
  };

  void next_process() { taken_.clear(); }
  Label add(const trace::Track& track);
  uint32_t spare_id() { return next_spare_++; }

 private:
  uint32_t next_spare_ = kFirstSpare;
  std::unordered_set<uint32_t> taken_;
};

// "spans", "cut", "dropped", "complete" and, if there were any, "limit_hits", over all files.
std::vector<trace::Argument> completeness_of(const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::exporters
