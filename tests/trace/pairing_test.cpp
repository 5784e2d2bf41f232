#include <random>
#include <thread>

#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

using Pairing = RecordingTest;

TEST_F(Pairing, AScopeThatOutlivesItsParentMovesToALane) {
  start();
  const recording::Key step = begin_scope("step");
  const recording::Key generator = begin_scope("generator");
  run_operators("add", 1);
  hooks::end_keyed(step);
  run_operators("between", 1);
  hooks::end_keyed(generator);
  const Seen seen = stop();
  EXPECT_EQ(seen.only("add").parent, "step");
  EXPECT_EQ(seen.only("generator").track.lane, 1U);
  EXPECT_GE(seen.only("generator").end_ns, seen.only("between").end_ns);
  EXPECT_EQ(seen.file_info.cut, 0U);
}

TEST_F(Pairing, AScopeThatEndsInsideAnOperatorLeavesTheOperatorWhole) {
  start();
  const recording::Key scope = begin_scope("scope");
  {
    const Operator op("op");
    hooks::end_keyed(scope);
    run_operators("child", 1);
  }
  const Seen seen = stop();
  EXPECT_EQ(seen.only("child").parent, "op");
  EXPECT_EQ(seen.only("scope").track.lane, 1U);
  EXPECT_EQ(seen.file_info.cut, 0U);
}

TEST_F(Pairing, ASpanOutlivesTheThreadThatBeganIt) {
  start();
  recording::Key key = 0;
  std::jthread([&] { key = begin_scope("handed over"); }).join();
  run_operators("later", 1);
  hooks::end_keyed(key);
  const Seen seen = stop();
  EXPECT_FALSE(seen.only("handed over").cut);
  EXPECT_GE(seen.only("handed over").end_ns, seen.only("later").end_ns);
  EXPECT_NE(seen.only("handed over").track.tid, seen.only("later").track.tid);
}

TEST_F(Pairing, SpansThatEndElsewhereDoNotFillTheirThreadsStack) {
  start();
  constexpr size_t kBatch = 100;
  constexpr size_t kBatches = 2 * recording::kMaxDepth / kBatch;
  for (size_t batch = 0; batch < kBatches; ++batch) {
    std::vector<recording::Key> keys(kBatch);
    for (recording::Key& key : keys) key = begin_scope("collective");
    std::jthread([&] { std::for_each(keys.begin(), keys.end(), hooks::end_keyed); }).join();
  }
  const Seen seen = stop();
  EXPECT_EQ(seen.spans.size(), kBatch * kBatches);
  EXPECT_EQ(seen.file_info.cut, 0U);
  EXPECT_EQ(seen.file_info.threads, 1U);
}

TEST_F(Pairing, ADetachedSpanIsCutAtTheDisableThatInterruptsIt) {
  start();
  const recording::Key outer = begin_scope("outer");
  begin_scope("abandoned");
  hooks::end_keyed(outer);
  recorder_->disable();
  recorder_->enable();
  run_operators("after", 1);
  const Seen seen = stop();
  EXPECT_TRUE(seen.only("abandoned").cut);
  EXPECT_LE(seen.only("abandoned").end_ns, seen.only("after").begin_ns);
}

// Each span's name is its position in the order of begins, and `end_order` lists the ends, so the true order is known.
TEST_F(Pairing, ScopesEndedInAnyOrderOnAnyThreadKeepTheirOwnEnds) {
  std::mt19937 random(7);
  start();
  std::vector<std::pair<recording::Key, std::string>> open;
  std::vector<std::string> end_order;
  for (int begun = 0; begun < 6000 || !open.empty();) {
    if (begun < 6000 && (open.empty() || random() % 100 < 50)) {
      const std::string name = std::to_string(begun++);
      open.emplace_back(begin_scope(name), name);
      continue;
    }
    const auto ending =
        random() % 2 == 0 ? open.end() - 1 : open.begin() + static_cast<ptrdiff_t>(random() % open.size());
    const auto where = random() % 20;
    if (where == 0) {
      std::jthread(hooks::end_keyed, ending->first).join();
    } else {
      const auto inside = where < 5 ? std::make_unique<Operator>("op") : nullptr;
      hooks::end_keyed(ending->first);
    }
    end_order.push_back(ending->second);
    open.erase(ending);
  }
  const Seen seen = stop();
  EXPECT_EQ(seen.file_info.cut, 0U);
  std::map<std::string, int64_t> ends;
  for (const SeenSpan& span : seen.spans) ends[span.name] = span.end_ns;
  for (size_t index = 1; index < end_order.size(); ++index) {
    ASSERT_LE(ends.at(end_order[index - 1]), ends.at(end_order[index])) << end_order[index];
  }
}

}  // namespace
}  // namespace opscope::tests
