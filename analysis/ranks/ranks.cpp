#include "analysis/ranks/ranks.hpp"

#include <fmt/format.h>

namespace opscope::analysis {

trace::FileInfo RankStudy::read(size_t process, trace::Sink& sink, const trace::Progress& progress,
                                trace::Steps& steps) {
  if (!trace_.processes()[process].rank) return trace_.read_with_steps(process, sink, progress, steps);
  return read_rank(trace_, process, sink, progress, steps, records_[process]);
}

std::vector<Finding> RankStudy::findings() {
  std::vector<Finding> all;
  const auto& attempts = trace_.attempts();
  for (size_t turn = 0; turn < attempts.size(); ++turn) {
    std::vector<const RankRecord*> ranks;
    for (const size_t process : attempts[turn]) ranks.push_back(&records_[process]);
    std::vector<Finding> findings;
    find_stragglers(trace_, ranks, findings);
    find_hangs(ranks, findings);
    for (Finding& finding : findings) {
      if (attempts.size() > 1) finding.message += fmt::format(" (attempt {} of {})", turn + 1, attempts.size());
      all.push_back(std::move(finding));
    }
  }
  return all;
}

}  // namespace opscope::analysis
