#include "base/histogram.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace opscope::tests {
namespace {

// Recordings store these bucket numbers. The expected values come from laying the buckets end to end: 128 of width 1,
// and then 64 each of width 2, 4, 8 and so on.
TEST(Histogram, HasTheBucketsThatRecordingsStore) {
  using Stored = Histogram<6>;
  uint64_t lowest = 0;
  uint64_t width = 1;
  for (uint64_t bucket = 0; bucket < Stored::kBuckets; ++bucket) {
    if (bucket >= 128 && bucket % 64 == 0) width *= 2;
    ASSERT_EQ(Stored::bucket_of(lowest), bucket);
    ASSERT_EQ(Stored::bucket_of(lowest + (width - 1)), bucket);
    ASSERT_EQ(Stored::middle_of(bucket), lowest + width / 2);
    lowest += width;
  }
  EXPECT_EQ(lowest, 0U) << "the last bucket must end at 2^64";
}

TEST(Histogram, KeepsEveryCountWhenItGrowsInBothDirections) {
  Histogram<6> histogram;
  std::map<uint64_t, uint64_t> expected;  // A value below 128 is its own bucket.
  for (const uint64_t value : {60U, 61U, 59U, 127U, 0U, 60U, 3U}) {
    histogram.add(value, value + 1);
    expected[value] += value + 1;
  }
  std::map<uint64_t, uint64_t> seen;
  histogram.for_each([&](uint64_t bucket, uint64_t count) { seen[bucket] = count; });
  EXPECT_EQ(seen, expected);
}

TEST(Distribution, GivesZeroForNoValues) { EXPECT_EQ(Distribution().percentile(50), 0U); }

TEST(Distribution, IsExactUpToItsLimit) {
  Distribution values;
  for (uint64_t value = 4096; value > 0; --value) values.add(value * 1001);
  EXPECT_EQ(values.percentile(50), 2048U * 1001);
  EXPECT_EQ(values.percentile(99), 4056U * 1001);
}

TEST(Distribution, KeepsExactValuesWhenApproximateOnesAreAdded) {
  Distribution values;
  values.add(10);
  values.add_many(20, 2);
  values.add(30);
  EXPECT_EQ(values.percentile(25), 10U);
  EXPECT_EQ(values.percentile(75), 20U);
  EXPECT_EQ(values.percentile(76), 30U);
}

TEST(Distribution, IsWithinItsBoundForManyValuesOfAnyScale) {
  std::mt19937_64 random(3);
  for (int shift = 0; shift < 64; shift += 7) {
    Distribution values;
    std::vector<uint64_t> all(10'000);
    for (uint64_t& value : all) values.add(value = random() >> shift);
    std::sort(all.begin(), all.end());
    for (const unsigned percent : {50U, 99U}) {
      const auto exact = static_cast<double>(all[percent * 100 - 1]);
      EXPECT_NEAR(static_cast<double>(values.percentile(percent)), exact, exact * 0.002);
    }
  }
}

}  // namespace
}  // namespace opscope::tests
