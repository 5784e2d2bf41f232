#include "analysis/ranks/ranks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

// Communication is a finding if it costs at least 1/20 of the run, and otherwise only a note.
constexpr uint64_t kCommunicationParts = 20;

// Returns the time from the first collective to the last.
uint64_t length_ns(Ranks ranks) {
  trace::Window all{trace::Window::kNoEnd, 0};
  for (const RankRecord* record : ranks) {
    for (const trace::CollectiveCall& call : record->log.calls) {
      all = {std::min(all.from_ns, call.begin_ns), std::max(all.to_ns, call.cut ? call.begin_ns : call.end_ns)};
    }
  }
  return all.to_ns > all.from_ns ? static_cast<uint64_t>(all.to_ns - all.from_ns) : 0;
}

void report_overlap(Ranks ranks, std::vector<Finding>& findings) {
  uint64_t total_ns = 0;
  uint64_t overlapped_ns = 0;
  uint64_t count = 0;
  const RankRecord* worst = ranks.front();
  const auto exposed_ns = [](const RankRecord* record) { return record->communication_ns - record->overlapped_ns; };
  for (const RankRecord* record : ranks) {
    total_ns += record->communication_ns;
    overlapped_ns += record->overlapped_ns;
    count += record->communication_ns > 0 ? 1 : 0;
    if (exposed_ns(record) > exposed_ns(worst)) worst = record;
  }
  if (count == 0) return;
  // Time spent waiting for a straggler is in that finding's cost, so it is subtracted from this one.
  uint64_t waiting_ns = 0;
  for (const Finding& finding : findings) waiting_ns = std::max(waiting_ns, finding.cost_ns);
  const uint64_t mean_exposed_ns = (total_ns - overlapped_ns) / count;
  findings.push_back(
      {"communication", mean_exposed_ns - std::min(mean_exposed_ns, waiting_ns * (count - 1) / count),
       fmt::format("The average rank waits {} for communication{} ({} of communication overlaps compute)",
                   format_duration(mean_exposed_ns), waiting_ns > 0 ? ", including the wait for a straggler" : "",
                   format_share(overlapped_ns, total_ns)),
       fmt::format("Averaged over {}, a rank spends {} in collectives. Rank {} waits longest, with {} that compute "
                   "does not hide.",
                   count_of(count, "rank"), format_duration(total_ns / count), worst->rank,
                   format_duration(exposed_ns(worst))),
       "Start collectives earlier with async_op=True or smaller DDP buckets, or send less data: accumulate gradients "
       "under "
       "no_sync(), or compress them with a communication hook."});
}

}  // namespace

trace::FileInfo RankStudy::read(size_t process, trace::Sink& sink, const trace::Progress& progress) {
  if (!trace_.processes()[process].rank) return trace_.read_one(process, sink, progress);
  return read_rank(trace_, process, sink, progress, records_[process]);
}

std::vector<Finding> RankStudy::findings(std::vector<std::string>& notes) {
  std::vector<Finding> all;
  const auto& attempts = trace_.attempts();
  for (size_t turn = 0; turn < attempts.size(); ++turn) {
    std::vector<const RankRecord*> ranks;
    for (const size_t process : attempts[turn]) ranks.push_back(&records_[process]);
    std::vector<Finding> findings;
    find_stragglers(trace_, ranks, findings);
    report_overlap(ranks, findings);
    find_hangs(ranks, findings);
    for (Finding& finding : findings) {
      if (attempts.size() > 1) finding.message += fmt::format(" (attempt {} of {})", turn + 1, attempts.size());
      if (finding.kind == "communication" && finding.cost_ns < length_ns(ranks) / kCommunicationParts) {
        notes.push_back(finding.message + ".");
      } else {
        all.push_back(std::move(finding));
      }
    }
  }
  return all;
}

}  // namespace opscope::analysis
