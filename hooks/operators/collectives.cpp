#include "hooks/operators/collectives.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/failure.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/operators/scopes.hpp"
#include "hooks/torch/collectives_abi.hpp"
#include "hooks/tracks.hpp"
#include "recording/format/collective_record.hpp"

#pragma weak opscope_torch_collectives

namespace opscope::hooks {
namespace collectives {
namespace {

struct Operation {
  std::string_view start;    // The prefix of its operators' names.
  std::string_view name;     // As in torch.profiler's "Collective name".
  std::string_view spelled;  // As spelled in torch.distributed.
};

// The first matching prefix wins.
constexpr std::array<Operation, 6> kOperations{{{"allreduce", "allreduce", "all_reduce"},
                                                {"allgather", "allgather", "all_gather"},
                                                {"reduce_scatter", "reduce_scatter", "reduce_scatter"},
                                                {"alltoall", "all_to_all", "all_to_all"},
                                                {"gather", "gather", "gather"},
                                                {"recv", "recv", "recv"}}};

Operation operation_of(std::string_view name) {
  if (name.starts_with('_')) name.remove_prefix(1);
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto* found = std::find_if(kOperations.begin(), kOperations.end(),
                                   [&](const Operation& operation) { return name.starts_with(operation.start); });
  return found != kOperations.end() ? *found : Operation{name, name, name};
}

// The state for numbering the collectives of one backend of one process group. Those collectives come one at a time,
// and `owner` is only claimed and compared, so relaxed order is enough.
struct GroupState {
  std::atomic<uint64_t> owner;
  std::atomic<int64_t> last_call;  // The backend's count of calls, as of the latest call.
  std::atomic<bool> was_message;
  std::atomic<bool> was_collective;
  // The number of sends and receives so far. Some backends count them together with the collectives, but ranks make
  // different numbers of them, so they are subtracted.
  std::atomic<int64_t> messages;
  std::atomic<uint32_t> earlier_groups;  // Earlier groups with this name, as after destroy_process_group().
};
std::array<GroupState, 4096> group_states{};

GroupState* group_state_of(uint64_t owner) {
  for (size_t probe = 0; probe < group_states.size(); ++probe) {
    GroupState& slot = group_states[(owner + probe) % group_states.size()];
    uint64_t seen = 0;
    if (slot.owner.compare_exchange_strong(seen, owner, std::memory_order_relaxed) || seen == owner) return &slot;
  }
  return nullptr;
}

struct Numbering {
  uint64_t sequence = 0;
  uint32_t earlier_groups = 0;
  bool lacks_room = false;
};

// Gives a collective the sequence number that it has on every rank of its group.
Numbering number(const CollectiveCall& call, std::string_view name) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const std::string_view backend = call.backend;
  const bool is_gloo = backend == "gloo";
  const uint64_t owner = std::hash<std::string_view>{}(call.group) << 2 | (is_gloo ? 1U : 2U);
  GroupState* own = call.earlier_calls >= 0 ? group_state_of(owner) : nullptr;
  if (own == nullptr) return {.lacks_room = call.earlier_calls >= 0};
  // A monitored barrier is made of sends and receives, of which rank 0 has more.
  const bool is_message = name == "send" || name == "recv" || name == "monitored_barrier";
  const int64_t last_call = own->last_call.exchange(call.earlier_calls, kRelaxed);
  const bool was_collective = own->was_collective.exchange(!is_message, kRelaxed);
  if (own->was_message.exchange(is_message, kRelaxed) && backend != "nccl") {
    own->messages.fetch_add(call.earlier_calls - last_call, kRelaxed);
  }
  // A count that restarts at 0 means a new group with the same name. A count that merely falls does not, because
  // threads that send and receive can overtake each other.
  if (call.earlier_calls == 0 && (last_call > 0 || was_collective)) {
    own->messages.store(0, kRelaxed);
    own->earlier_groups.fetch_add(1, kRelaxed);
  }
  return {is_message ? 0 : static_cast<uint64_t>(call.earlier_calls + 1 - own->messages.load(kRelaxed)),
          own->earlier_groups.load(kRelaxed)};
}

recording::NameId intern_ranks(const CollectiveCall& call) {
  if (call.rank_count == 0 || call.rank_count * sizeof(uint32_t) > recording::kMaxNameSize) return 0;
  std::string bytes;
  for (const uint64_t rank : std::span(call.ranks, call.rank_count)) bytes += bytes_of(static_cast<uint32_t>(rank));
  return tracks::intern(bytes);
}

// Whether the tracer is started. Only then does the hook hear of completions, without which a span would end late.
std::atomic<bool> traced{false};                    // Publishes nothing, so relaxed order is enough.
std::atomic<const CollectivesPart*> part{nullptr};  // Its release store publishes the loaded part.

uint64_t begin(const CollectiveCall& call) noexcept try {
  const Operation operation = operation_of(call.operation);
  const auto [sequence, earlier_groups, lacks_room] = number(call, operation.name);
  if (!traced.load(std::memory_order_relaxed)) return 0;

  const recording::NameId group =
      tracks::intern(earlier_groups == 0 ? call.group : fmt::format("{} ({})", call.group, earlier_groups + 1));
  const uint64_t bytes = operation.name.ends_with("barrier") ? 0 : call.bytes;
  const recording::CollectiveRecord record{sequence, bytes, group, intern_ranks(call), call.group_size, 0};
  const bool is_whole = !lacks_room && group != 0 && (record.ranks != 0 || call.rank_count == 0);
  const std::string description = std::string(bytes_of(record)).append(operation.name);
  const char* backend = std::string_view(call.backend) == "nccl2" ? "nccl" : call.backend;
  const std::string title = fmt::format("{} ({})", operation.spelled, backend);
  // The backend's own span must pass the filter too, because its end is what signals the completion.
  const std::string backends_title = fmt::format("{}:{}", backend, operation.spelled);
  recording::Key key = 0;
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t epoch) {
    const auto passes = [&](std::string_view name) {
      return passes_filter(writer, recording::Category::kScope, recording::kInlineName, name);
    };
    if (!passes(title) || !passes(backends_title)) return;
    key = writer.begin_keyed(recording::Category::kScope, title, 0, epoch);
    if (key != 0) writer.describe_bytes(recording::RecordKind::kCollective, description);
  });
  if (key != 0 && !is_whole) count_hit(Limit::kCollectives);
  return key;
} catch (const std::exception&) {  // Out of memory.
  return 0;
}

constexpr CollectivesHost kHost{begin, end_keyed};

void note_end(const ObservedCall& observed) noexcept {
  if (const CollectivesPart* loaded = part.load(std::memory_order_acquire)) loaded->note_end(observed.call.function);
}

class CollectivesTracer final : public Tracer {
 public:
  const Observer* observer() const override {
    static constexpr Observer kObserver{.end = note_end, .sees_dispatched = false};
    return &kObserver;
  }
  void start() noexcept override { traced.store(true, std::memory_order_relaxed); }
  void stop() noexcept override { traced.store(false, std::memory_order_relaxed); }
};

}  // namespace
}  // namespace collectives

// This tracer is always created, because a job may form its process group at any time.
std::unique_ptr<Tracer> make_collectives_tracer(const TracerSettings& /*settings*/, Metadata& /*metadata*/) {
  return std::make_unique<collectives::CollectivesTracer>();
}

void watch_collectives() noexcept try {
  static std::atomic<bool> tried{false};  // Only picks one caller, so relaxed order is enough.
  if (tried.exchange(true, std::memory_order_relaxed)) return;
  const void* part = load_part("collectives", opscope_torch_collectives, &collectives::kHost);
  collectives::part.store(static_cast<const CollectivesPart*>(part), std::memory_order_release);
} catch (const std::exception& failure) {
  warn(std::string("not recording collectives: ") + failure.what());
}

}  // namespace opscope::hooks
