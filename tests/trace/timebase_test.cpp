#include "trace/clocks/timebase.hpp"

#include <gtest/gtest.h>

namespace opscope::tests {
namespace {

TEST(Timebase, FollowsTheRateBetweenEachPairOfSnapshots) {
  trace::Timebase timebase({{5'000'000, 4'000'000, 0}, {1'000'000, 1'000'000, 0}, {3'000'000, 2'000'000, 0}});
  EXPECT_EQ(timebase.to_ns(2'000'000), 500'000);
  EXPECT_EQ(timebase.to_ns(4'000'000), 2'000'000);
  EXPECT_EQ(timebase.to_ns(1'000'002), 1);
  EXPECT_EQ(timebase.to_ns(9'000'000), 6'000'000);
  EXPECT_EQ(timebase.to_ns(7), 0);
}

TEST(Timebase, KeepsNanosecondsAfterAWeek) {
  constexpr int64_t kWeekNs = 7LL * 86'400 * 1'000'000'000;
  trace::Timebase timebase({{0, 0, 0}, {2 * kWeekNs, kWeekNs, 0}, {2 * kWeekNs + 2'000'000, kWeekNs + 1'000'000, 0}});
  EXPECT_EQ(timebase.to_ns(2 * kWeekNs + 6), kWeekNs + 3);
}

TEST(Timebase, NeedsTwoDistinctSnapshots) { EXPECT_FALSE(trace::Timebase({{1, 1, 0}, {1, 1'000'000, 0}})); }

}  // namespace
}  // namespace opscope::tests
