#include "trace/ranks/placement.hpp"

#include <algorithm>
#include <cmath>

#include "base/failure.hpp"
#include "base/parallel.hpp"
#include "trace/ranks/attempts.hpp"
#include "trace/ranks/rank_clocks.hpp"

namespace opscope::trace {
namespace {

// How many collectives are kept for the alignment, over all ranks. More would cost memory and hardly improve the fit.
constexpr size_t kCallsForAligning = 1 << 20;
constexpr double kGoodAlignmentNs = 200'000;
// Larger times are not shifted, so that a damaged file cannot cause an overflow.
constexpr double kLatestWallNs = 0x1p62;

// Rounds up, so that the text is still an upper bound.
std::string error_bound_text(double ns) {
  return ns < 1e7 ? fmt::format("{:.0f} us", std::ceil(ns / 1e3)) : fmt::format("{:.0f} ms", std::ceil(ns / 1e6));
}

class Placer {
 public:
  Placer(std::span<const std::unique_ptr<Source>> sources, std::optional<int64_t> tail_ns)
      : sources_(sources), tail_ns_(tail_ns) {
    for (const auto& source : sources) {
      placements_.push_back({source->start_wall_ns()});
      processes_.push_back(source->process());
    }
  }

  std::vector<Placement> run() {
    for (Attempt& attempt : find_attempts(sources_)) {
      std::erase_if(attempt, [&](size_t index) { return !sources_[index]->has_timeline(); });
      if (attempt.size() > 1) align(attempt);
    }
    for (size_t index = 0; index < sources_.size(); ++index) {
      if (!processes_[index].rank) follow_host(index);
    }
    return std::move(placements_);
  }

 private:
  // Returns how long after the first source this one started, before any correction of the clocks.
  double start_ns(size_t index) const {
    return static_cast<double>(static_cast<uint64_t>(sources_[index]->start_wall_ns()) -
                               static_cast<uint64_t>(sources_.front()->start_wall_ns()));
  }

  RankClock read_clock(size_t index, size_t max_calls) {
    Source& source = *sources_[index];
    const double from_ns = start_ns(index);
    RankClock clock{processes_[index].host, from_ns, from_ns + static_cast<double>(source.duration_ns()), {}};
    try {
      Consumer nowhere;
      CollectiveWatcher watcher(nowhere, max_calls);
      const FileInfo file_info = source.read(watcher, 0, {tail_ns_ ? source.duration_ns() - *tail_ns_ : 0}, {});
      clock.sync_points =
          sync_points_in(watcher.finish(), from_ns, !file_info.complete || file_info.metadata.contains("failed"));
    } catch (const Failure& failure) {
      placements_[index].failure = failure.what();
    }
    return clock;
  }

  void align(const Attempt& attempt) {
    std::vector<RankClock> clocks(attempt.size());
    const size_t max_calls = std::clamp<size_t>(kCallsForAligning / attempt.size(), 64, 8192);
    in_parallel(attempt.size(), [&](size_t at) { clocks[at] = read_clock(attempt[at], max_calls); });
    align_clocks(clocks);
    for (size_t at = 0; at < attempt.size(); ++at) {
      const RankClock& clock = clocks[at];
      if (clock.is_host_clock) host_clocks_[clock.host].emplace(clock.from_ns, clock.fit);
      move(attempt[at], clock.fit);
      if (clock.matches > 0) describe(placements_[attempt[at]], clock, rank_of(attempt[clock.reference]));
    }
    warn_of_error(attempt, clocks);
    warn_of_unaligned_ranks(attempt, clocks);
  }

  uint32_t rank_of(size_t index) const { return processes_[index].rank.value_or(0); }

  void move(size_t index, const ClockFit& fit) {
    Placement& placement = placements_[index];
    const double shift_ns = fit.correction_ns(start_ns(index));
    const auto wall_ns = static_cast<double>(placement.start_wall_ns);
    if (std::max({std::abs(wall_ns), std::abs(shift_ns)}) >= kLatestWallNs) return;
    placement.start_wall_ns += std::llround(shift_ns);
    placement.drift = fit.drift;
  }

  // Shifts a process without a rank, such as a data loader's worker, like the ranks of its host. It uses the fit of the
  // last attempt that started before the process, or else that of the first attempt.
  void follow_host(size_t index) {
    const auto host = host_clocks_.find(processes_[index].host);
    if (host == host_clocks_.end()) return;
    const auto later = host->second.upper_bound(start_ns(index));
    move(index, (later == host->second.begin() ? later : std::prev(later))->second);
  }

  static void describe(Placement& placement, const RankClock& clock, uint32_t reference) {
    const ClockFit& fit = clock.fit;
    placement.metadata = {{"clock_reference", fmt::format("rank {}", reference)},
                          {"clock_collectives", std::to_string(clock.matches)},
                          {"clock_shift_ns", fmt::format("{:.0f}", fit.correction_ns(clock.from_ns))},
                          {"clock_drift_ppm", fmt::format("{:.2f}", fit.drift * 1e6)},
                          {"clock_error_ns", fmt::format("{:.0f}", std::ceil(fit.error_ns))}};
  }

  // Gives one warning for the whole job, however many ranks it has, on the rank with the largest error.
  void warn_of_error(const Attempt& attempt, std::span<const RankClock> clocks) {
    const auto worst = std::max_element(clocks.begin(), clocks.end(), [](const auto& a, const auto& b) {
      return std::pair(a.matches > 0, a.fit.error_ns) < std::pair(b.matches > 0, b.fit.error_ns);
    });
    double largest_ns = 0;
    for (const RankClock& clock : clocks) {
      largest_ns = std::max({largest_ns, std::abs(clock.fit.correction_ns(clock.from_ns)),
                             std::abs(clock.fit.correction_ns(clock.to_ns))});
    }
    if (std::max(largest_ns, worst->fit.error_ns) <= kGoodAlignmentNs) return;
    placements_[attempt[static_cast<size_t>(worst - clocks.begin())]].warnings.push_back(
        fmt::format("clocks were aligned with rank {}'s using {} matching collectives, and may still differ by up to "
                    "{} (this rank has the largest error)",
                    rank_of(attempt[worst->reference]), worst->matches, error_bound_text(worst->fit.error_ns)));
  }

  void warn_of_unaligned_ranks(const Attempt& attempt, std::span<const RankClock> clocks) {
    std::vector<uint32_t> unaligned;
    for (size_t at = 0; at < attempt.size(); ++at) {
      if (clocks[at].reference != 0 && placements_[attempt[at]].failure.empty())
        unaligned.push_back(rank_of(attempt[at]));
    }
    if (unaligned.empty()) return;
    placements_[attempt.front()].warnings.push_back(
        fmt::format("no completed collective links this rank to {}, so their clocks could not be aligned and may "
                    "differ by any amount",
                    list_ranks(unaligned)));
  }

  std::span<const std::unique_ptr<Source>> sources_;
  std::optional<int64_t> tail_ns_;
  std::vector<Process> processes_;
  std::vector<Placement> placements_;
  std::map<std::string, std::map<double, ClockFit>> host_clocks_;  // By host, and then by a rank's start time.
};

}  // namespace

std::vector<Placement> place(std::span<const std::unique_ptr<Source>> sources, std::optional<int64_t> tail_ns) {
  return Placer(sources, tail_ns).run();
}

}  // namespace opscope::trace
