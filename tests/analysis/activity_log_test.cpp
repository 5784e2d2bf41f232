#include "analysis/explain/activity_log.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <tuple>

namespace opscope::tests {
namespace {

TEST(ActivityLog, PlaysEveryChangeInTimeOrderWhereverItWasKept) {
  using Change = std::tuple<int64_t, size_t, analysis::Activity, uint16_t>;
  for (const size_t memory_bytes : {size_t{0}, size_t{40'000}, analysis::ActivityLog::kMemoryBytes}) {
    std::mt19937_64 random(5);
    analysis::ActivityLog log(memory_bytes);
    std::vector<Change> expected;
    for (const size_t track : {0U, 3U, 1U}) {
      int64_t ns = -1000;
      for (size_t count = 1; count <= 10'000; ++count) {
        ns += 1 + static_cast<int64_t>(random() >> (20 + random() % 44));
        const analysis::TrackState state{static_cast<analysis::Activity>(count % analysis::kActivities),
                                         static_cast<uint16_t>(random())};
        log.set(track, ns, state);
        expected.emplace_back(ns, track, state.activity, state.label);
      }
    }
    std::vector<Change> played;
    log.play([&](int64_t ns, size_t track, analysis::TrackState /*before*/, analysis::TrackState after) {
      EXPECT_TRUE(played.empty() || std::get<0>(played.back()) <= ns);
      played.emplace_back(ns, track, after.activity, after.label);
    });
    std::sort(expected.begin(), expected.end());
    std::sort(played.begin(), played.end());
    EXPECT_TRUE(played == expected);
  }
}

}  // namespace
}  // namespace opscope::tests
