// The findings `communication` and `host_communication`: time in collectives that compute does not hide.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "base/excess.hpp"

namespace opscope::analysis {
namespace {

constexpr unsigned kCommunicationPercent = 5;

CollectiveKind main_kind_of(const CollectiveTimes& times, bool on_device) {
  const auto longest = [](const auto& times_ns) {
    const auto* found = std::max_element(times_ns.begin() + 1, times_ns.end());
    return *found > 0 ? static_cast<CollectiveKind>(found - times_ns.begin()) : CollectiveKind::kOther;
  };
  const CollectiveKind kind = on_device ? longest(times.on_device_ns) : CollectiveKind::kOther;
  const auto on_host = [&](CollectiveKind one) { return times.on_host_ns[static_cast<size_t>(one)]; };
  // Only the host's call tells an all-to-all from the sends that it is made of.
  if (kind == CollectiveKind::kPointToPoint && on_host(CollectiveKind::kAllToAll) > on_host(kind)) {
    return CollectiveKind::kAllToAll;
  }
  return kind != CollectiveKind::kOther ? kind : longest(times.on_host_ns);
}

std::string describe_kind(CollectiveKind kind) {
  constexpr std::array<std::string_view, kCollectiveKinds> kWords{"", "all-reduces", "all-gathers and reduce-scatters",
                                                                  "all-to-alls", "sends and receives"};
  return kind == CollectiveKind::kOther
             ? ""
             : fmt::format(" The collectives are mainly {}.", kWords[static_cast<size_t>(kind)]);
}

// Each layer that is split over devices has an all-reduce in the forward pass, and one in the backward pass.
bool splits_layers(const CommunicationFigures& rank) {
  const CollectiveTimes& kinds = rank.kinds;
  return kinds.forward_all_reduces >= 4 * std::max<size_t>(rank.steps, 1) &&
         (!kinds.has_backward || 2 * kinds.backward_all_reduces >= kinds.forward_all_reduces);
}

const CommunicationFigures& most_exposed(std::span<const CommunicationFigures> ranks) {
  return *std::ranges::max_element(ranks, {}, &CommunicationFigures::exposed_ns);
}

const char* advice_for_collectives(CollectiveKind kind, const CommunicationFigures& rank) {
  const bool trains = rank.kinds.has_backward;
  switch (kind) {
    case CollectiveKind::kAllReduce:
      if (trains && splits_layers(rank)) {
        return "Each layer waits for its all-reduce, as in tensor parallelism. Split the layers over fewer devices, "
               "and "
               "keep those in one machine. Or overlap the two, with sequence parallelism and async tensor parallelism.";
      }
      return trains ? "Start the all-reduces earlier with smaller DDP buckets, or send less data: accumulate gradients "
                      "under no_sync(), or compress them with a communication hook."
                    : "Overlap the all-reduces with compute, or make them a smaller share: use a larger batch, or "
                      "split the model over fewer devices. An all-reduce also waits for the slowest rank, so compare "
                      "the traces of all ranks.";
    case CollectiveKind::kSharding:
      return trains ? "With FSDP, prefetch the next layer's parameters, keep them with reshard_after_forward=False, or "
                      "gather them in bfloat16. A larger batch also hides more."
                    : "Split the model over fewer devices, or use a larger batch.";
    case CollectiveKind::kAllToAll:
      return "Overlap the all-to-all with compute that does not need it, such as the dense layers or the next batch. "
             "Send "
             "less, in a smaller dtype, and balance the shards or experts, because every rank waits for the largest.";
    case CollectiveKind::kPointToPoint:
      return "A receive waits until the other rank has the data. In a pipeline, balance the stages, and use more "
             "micro-batches or an interleaved schedule.";
    default:
      return "Start collectives earlier with async_op=True, and compute something else before waiting for them.";
  }
}

}  // namespace

void find_host_communication(const ProcessStats& stats, const TimeUse& use, std::vector<Finding>& findings) {
  const uint64_t ns = use.ledger.of(Wait::kHostCommunication);
  if (!use.of_device || !reaches_percent(ns, use.ledger.total_ns, 10)) return;
  const CollectiveKind kind = main_kind_of(stats.collectives, false);
  findings.push_back(
      {"host_communication", ns,
       fmt::format("Collectives on the host left the device idle for {}", time_and_share(use, ns)),
       "The device had no work while the host was starting a collective or waiting for one." + describe_kind(kind),
       "Make fewer, larger collective calls. If the backend is gloo, use nccl for tensors on a GPU."});
}

std::string_view parallelism_of(std::span<const CommunicationFigures> ranks) {
  if (ranks.empty()) return "";
  const CommunicationFigures& rank = most_exposed(ranks);
  switch (main_kind_of(rank.kinds, rank.of_device)) {
    case CollectiveKind::kAllReduce:
      return splits_layers(rank) ? "tensor parallelism" : (rank.kinds.has_backward ? "data parallelism" : "");
    case CollectiveKind::kSharding:
      return rank.kinds.has_backward ? "sharded data parallelism" : "";
    case CollectiveKind::kAllToAll:
      return "sharded embeddings or experts";
    case CollectiveKind::kPointToPoint:
      return "pipeline parallelism";
    default:
      return "";
  }
}

std::optional<Finding> describe_communication(std::span<const CommunicationFigures> ranks, uint64_t straggler_ns) {
  CommunicationFigures sum;
  for (const CommunicationFigures& rank : ranks) {
    sum.total_ns += rank.total_ns;
    sum.in_collectives_ns += rank.in_collectives_ns;
    sum.exposed_ns += rank.exposed_ns;
  }
  if (sum.in_collectives_ns == 0) return std::nullopt;
  const CommunicationFigures& worst = most_exposed(ranks);
  const uint64_t count = ranks.size();
  const CollectiveKind kind = main_kind_of(worst.kinds, worst.of_device);
  std::string evidence = fmt::format("{} in collectives for {}, and compute overlaps {} of that time.",
                                     count > 1 ? fmt::format("Averaged over {} ranks, a rank is", count) : "The job is",
                                     format_duration(sum.in_collectives_ns / count),
                                     format_share(sum.in_collectives_ns - sum.exposed_ns, sum.in_collectives_ns));
  if (count > 1)
    evidence +=
        fmt::format(" The longest wait is that of {}, with {}.", worst.title, format_duration(worst.exposed_ns));
  // The wait for a straggler is in that finding's cost.
  return Finding{"communication", excess(sum.exposed_ns, straggler_ns * (count - 1)) / count,
                 fmt::format("{} waits {} ({} of the time) for communication that compute does not hide{}",
                             count > 1 ? "The average rank" : "The job", format_duration(sum.exposed_ns / count),
                             format_share(sum.exposed_ns, sum.total_ns),
                             straggler_ns > 0 ? ", including the wait for a straggler" : ""),
                 evidence + describe_kind(kind), advice_for_collectives(kind, worst)};
}

bool is_costly_communication(const Finding& finding, std::span<const CommunicationFigures> ranks) {
  uint64_t total_ns = 0;
  for (const CommunicationFigures& rank : ranks) total_ns += rank.total_ns;
  return reaches_percent(finding.cost_ns, total_ns / ranks.size(), kCommunicationPercent);
}

}  // namespace opscope::analysis
