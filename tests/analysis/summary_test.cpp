#include "analysis/summary/summary.hpp"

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

}  // namespace
}  // namespace opscope::tests
