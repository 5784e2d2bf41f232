// What `opscope view` sends to the page's timeline. exporters/report/page/viewer.js reads it.
#pragma once

#include <optional>
#include <string>

#include "analysis/graph/critical_path.hpp"
#include "analysis/view/timeline_index.hpp"

namespace opscope::exporters {

struct PictureQuery {
  std::optional<size_t> process;  // Unset for all.
  trace::Window window;
  int64_t pixels = 0;
};

// The extent of the timeline, its processes and its warnings.
std::string outline_json(const analysis::TimelineIndex& index);
// Has the form of a timeline in the report, but its times count from the start of the trace.
std::string picture_json(const analysis::TimelineIndex& index, const analysis::PathRuns& path,
                         const PictureQuery& query);
// The number and the time of the matches, and where `found` is.
std::string matches_json(const analysis::TimelineIndex& index, const analysis::Matches& matches,
                         const std::optional<analysis::PlacedBlock>& found);

}  // namespace opscope::exporters
