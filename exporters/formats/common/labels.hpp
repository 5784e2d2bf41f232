// Shared by the timeline formats: the names and ids under which viewers show processes and tracks, and the counts that
// tell whether an export is complete.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/names/foreign_names.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

using trace::kLossCategory;
using trace::kLossName;

// Returns a label such as "rank 3: python on node7". The host is included for a rank, or if the processes ran on
// different hosts.
std::string process_label(const trace::Trace& trace, const trace::Process& process);

// Gives each track a unique thread id, because viewers merge tracks that share one. Streams, extra lanes and threads
// that reuse an id get a spare id.
class TrackLabels {
 public:
  // Above every id that Linux assigns, and above the spare pids that trace::Trace assigns.
  static constexpr uint32_t kFirstSpare = 1 << 24;

  struct Label {
    uint32_t tid;  // Positive, and unique within the process.
    std::string name;
  };

  void next_process() { ids_.clear(); }
  Label add(const trace::Track& track);
  uint32_t spare_id() { return next_spare_++; }

 private:
  uint32_t next_spare_ = kFirstSpare;
  std::unordered_map<uint32_t, uint32_t> ids_;  // By tid: the id that the latest thread with that tid got.
};

// Returns "spans", "cut", "dropped", "complete" and, if a limit was hit, "limit_hits", combined over all files.
std::vector<trace::Argument> completeness_of(const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::exporters
