#include "trace/stack/span_stack.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>

#include "trace/stack/launchers.hpp"

namespace opscope::tests {
namespace {

using TextStack = trace::SpanStack<std::string>;

struct NestedSpan {
  uint32_t track;
  int64_t begin_ns;
  int64_t end_ns = 0;
  TextStack::Entry result{};

  bool covers(uint32_t on_track, int64_t ns) const { return on_track == track && ns >= begin_ns && ns < end_ns; }
};

struct RandomNesting {
  std::vector<NestedSpan> spans;  // In the order of their begin.
  std::vector<trace::Launch> launches;

  // Runs random begins, launches and ends on three interleaved tracks through a span stack. No two events have the same
  // time, so the times alone tell what lies in what. A launch's tid is its track.
  explicit RandomNesting(uint64_t seed) {
    std::mt19937_64 random(seed);
    const trace::Name name;
    TextStack stack;
    std::array<std::vector<size_t>, 3> open;
    std::array<trace::Track, 3> tracks;
    size_t open_count = 0;
    int64_t ns = 0;
    for (size_t event = 0; event < 600 || open_count > 0; ++event) {
      ns += static_cast<int64_t>(1 + random() % 3);
      // The later tracks are added while spans are open on the earlier ones.
      const auto index = static_cast<uint32_t>(random() % std::min<size_t>(3, 1 + event / 50));
      trace::Track& track = tracks[index];
      if (track.name.empty()) stack.add_track(track = {index, 0, 0, "thread"});
      const uint64_t choice = random() % 5;
      if (event < 600 && (open[index].empty() || choice < 2)) {
        stack.begin(track, "span " + std::to_string(spans.size()));
        open[index].push_back(spans.size());
        spans.push_back({index, ns});
        ++open_count;
      } else if (!open[index].empty() && choice == 2) {
        launches.push_back({launches.size() + 1, index, ns, static_cast<int64_t>(random() % 1000)});
        stack.launch(track, launches.back());
      } else if (!open[index].empty()) {
        NestedSpan& span = spans[open[index].back()];
        span.end_ns = ns;
        span.result = stack.end(track, {name, span.begin_ns, ns, false});
        open[index].pop_back();
        --open_count;
      }
    }
  }

  uint64_t innermost_at(uint32_t track, int64_t ns) const {
    for (size_t id = spans.size(); id-- > 0;) {
      if (spans[id].covers(track, ns)) return id;
    }
    return trace::kNoSpan;
  }

  // Works out a span's entry from the times alone, without a stack.
  TextStack::Entry expected(size_t id) const {
    const NestedSpan& span = spans[id];
    TextStack::Entry entry;
    for (size_t other = 0; other < id; ++other) {
      if (!spans[other].covers(span.track, span.begin_ns)) continue;
      entry.parent = other;
      ++entry.depth;
    }
    for (int64_t ns = span.begin_ns; ns < span.end_ns; ++ns) {
      if (innermost_at(span.track, ns) == id) ++entry.self_ns;
    }
    for (const trace::Launch& launch : launches) {
      const auto device_ns = static_cast<uint64_t>(launch.device_ns);
      if (span.covers(launch.tid, launch.ns)) entry.device_ns += device_ns;
      if (innermost_at(launch.tid, launch.ns) == id) entry.self_device_ns += device_ns;
    }
    return entry;
  }
};

TEST(SpanStack, AgreesWithASearchThroughAllSpans) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    const RandomNesting nesting(seed);
    ASSERT_GT(nesting.spans.size(), 200U);
    for (size_t id = 0; id < nesting.spans.size(); ++id) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", span " << id);
      const TextStack::Entry& result = nesting.spans[id].result;
      const TextStack::Entry expected = nesting.expected(id);
      ASSERT_EQ(result.id, id);
      ASSERT_EQ(result.data, "span " + std::to_string(id));
      ASSERT_EQ(result.parent, expected.parent);
      ASSERT_EQ(result.depth, expected.depth);
      ASSERT_EQ(result.self_ns, expected.self_ns);
      ASSERT_EQ(result.device_ns, expected.device_ns);
      ASSERT_EQ(result.self_device_ns, expected.self_device_ns);
    }
  }
}

TEST(SpanStack, ShowsTheRootAsTheParentOfAnOutermostSpan) {
  const trace::Track track;
  TextStack stack;
  stack.add_track(track, "root");
  stack.begin(track, "outer");
  EXPECT_EQ(stack.open_spans(track), 1U);
  EXPECT_EQ(stack.top(track).data, "outer");
  EXPECT_EQ(stack.below_top(track).data, "root");
  stack.end(track, {trace::Name{}, 0, 1, false});
  EXPECT_EQ(stack.open_spans(track), 0U);
  EXPECT_EQ(stack.top(track).id, trace::kNoSpan);
}

TEST(Launchers, FindsEachLauncherInAnyOrder) {
  const trace::Launch first{1, 0, 0, 0};
  const trace::Launch second{2, 0, 0, 0};
  trace::Launchers<char> launchers;
  const trace::Launch unknown{3, 0, 0, 0};
  launchers.add(second, 'b');
  launchers.add(first, 'a');
  EXPECT_EQ(launchers.find(trace::kNoDetails), std::nullopt);
  EXPECT_EQ(launchers.find({.launch = &second}), 'b');
  EXPECT_EQ(launchers.find({.launch = &unknown}), std::nullopt);
  EXPECT_EQ(launchers.find({.launch = &first}), 'a');
}

}  // namespace
}  // namespace opscope::tests
