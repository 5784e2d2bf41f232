#include "analysis/summary/summary.hpp"

#include <random>

#include "analysis/summary/distribution.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

using Summary = RecordingTest;

TEST_F(Summary, CountsARecursiveOperatorsTimeOnce) {
  start();
  {
    const Operator outer("recursive");
    const Operator between("between");
    const Operator inner("recursive");
  }
  const Seen seen = stop();
  const auto duration = [&](size_t at) {
    return static_cast<uint64_t>(seen.spans[at].end_ns - seen.spans[at].begin_ns);
  };
  trace::Trace trace({path_});
  analysis::SummaryQuery query;
  query.sort = "count";
  const analysis::SummaryRow row = analysis::summarize(trace, query).rows.at(0);
  EXPECT_EQ(row.count, 2U);
  EXPECT_EQ(row.total_ns, duration(2));
  EXPECT_EQ(row.self_ns, duration(2) - duration(1) + duration(0));
  EXPECT_EQ(row.min_ns, duration(0));
  EXPECT_EQ(row.max_ns, duration(2));
}

TEST(Distribution, IsExactForFewValues) {
  analysis::Distribution values;
  for (uint64_t value = 200; value > 0; --value) values.add(value * 1001);
  EXPECT_EQ(values.percentile(50), 100U * 1001);
  EXPECT_EQ(values.percentile(99), 198U * 1001);
}

TEST(Distribution, IsWithinItsBoundForManyValuesOfAnyScale) {
  std::mt19937_64 random(3);
  for (int shift = 0; shift < 64; shift += 7) {
    analysis::Distribution values;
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
