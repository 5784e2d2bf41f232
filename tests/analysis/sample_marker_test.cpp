#include "analysis/samples/sample_marker.hpp"

#include <gtest/gtest.h>

namespace opscope::tests {
namespace {

TEST(SampleMarker, ALongSleepIsNotInTheOperatorThatFollowsItsLastSample) {
  trace::Samples samples;
  samples.threads.push_back({1, "main", {}});
  samples.threads[0].samples = {{.begin_ns = 0, .end_ns = 500'000'000, .count = 50},
                                {.begin_ns = 500'000'000, .end_ns = 510'000'000, .count = 1}};
  std::vector<analysis::MarkedThread> marked;
  analysis::SampleMarker marker(samples, marked);
  const trace::Track track{0, 1, 0, "main"};
  marker.add_track(track);
  marker.begin(track, analysis::SpanRole::kOperator, 499'990'000, analysis::Activity::kNothing);
  marker.end(track, analysis::SpanRole::kOperator, 520'000'000, analysis::Activity::kCompute);
  EXPECT_EQ(marked[0].marks[0].inside, analysis::SpanRole::kOther);
  EXPECT_EQ(marked[0].marks[1].inside, analysis::SpanRole::kOperator);
}

}  // namespace
}  // namespace opscope::tests
