#include "hooks/limit_hits.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>
#include <bit>

#include "recording/format/journal.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::hooks {
namespace {

// In the order of Limit.
constexpr std::array kLimitKeys{"frames",           "stack_depth",       "module_names",     "module_depth",
                                "deferred_modules", "greenlet_switches", "backward_origins", "long_text",
                                "arguments",        "counter_samples",   "metadata",         "collectives",
                                "allocations",      "sampled_functions", "sampled_threads"};
static_assert(kLimitKeys.size() == static_cast<size_t>(Limit::kSampledThreads) + 1);

// These publish nothing, so relaxed order is enough.
struct Hits {
  std::atomic<uint64_t> counted{0};
  // The count at the latest snapshot or stop. Storing it again then corrects any entries that threads wrote out of
  // order.
  std::atomic<uint64_t> stored{0};
};
constinit std::array<Hits, kLimitKeys.size()> limit_hits{};

bool store_hits(size_t limit, uint64_t count) noexcept try {
  return recording::NameTable::instance().add_lasting_entry(
      recording::make_metadata_entry(fmt::format("limit_hits.{}", kLimitKeys[limit]), fmt::to_string(count)));
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace

void count_hit(Limit limit) noexcept {
  const auto index = static_cast<size_t>(limit);
  const uint64_t count = limit_hits[index].counted.fetch_add(1, std::memory_order_relaxed) + 1;
  if (std::has_single_bit(count)) store_hits(index, count);
}

void reset_limit_hits() noexcept {
  for (Hits& hits : limit_hits) {
    hits.counted.store(0, std::memory_order_relaxed);
    hits.stored.store(0, std::memory_order_relaxed);
  }
}

void store_limit_hits() noexcept {
  for (size_t index = 0; index < limit_hits.size(); ++index) {
    Hits& hits = limit_hits[index];
    const uint64_t count = hits.counted.load(std::memory_order_relaxed);
    if (count != hits.stored.load(std::memory_order_relaxed) && store_hits(index, count)) {
      hits.stored.store(count, std::memory_order_relaxed);
    }
  }
}

}  // namespace opscope::hooks
