#include <sys/resource.h>

#include <latch>
#include <thread>
#include <tuple>

#include "recording/format/journal.hpp"
#include "recording/read/reader.hpp"
#include "recording/write/channel.hpp"
#include "recording/write/thread_names.hpp"
#include "tests/support/busy_threads.hpp"
#include "tests/support/heap.hpp"
#include "tests/support/waiting.hpp"

namespace opscope::tests {
namespace {

using Recorder = RecordingTest;

TEST_F(Recorder, KeepsEverySpanOfEveryThreadAcrossManyChunks) {
  start();
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) thread = std::jthread([] { run_operators("add", 20'000); });
  threads.clear();
  const Seen seen = stop();
  EXPECT_EQ(seen.count("add"), 80'000U);
  EXPECT_EQ(seen.file_info.threads, 4U);
  EXPECT_EQ(seen.file_info.dropped.total() + seen.file_info.cut + seen.gaps, 0U);
  EXPECT_TRUE(seen.file_info.complete);
  EXPECT_FALSE(std::filesystem::exists(path_ + ".live"));
}

TEST_F(Recorder, GivesTracksTheKernelsThreadIdsAndNames) {
  start();
  uint32_t tid = 0;
  std::jthread([&] {
    run_operators("add", 1);
    pthread_setname_np(pthread_self(), "renamed-late");
    tid = static_cast<uint32_t>(gettid());
  }).join();
  const Seen seen = stop();
  EXPECT_EQ(seen.only("add").track.tid, tid);
  EXPECT_EQ(seen.only("add").track.name, "renamed-late");
}

TEST_F(Recorder, TimesASpanAsTheSteadyClockDoes) {
  using Clock = std::chrono::steady_clock;
  start();
  Clock::duration inside{};
  const auto before = Clock::now();
  {
    const Operator op("long");
    const auto begun = Clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds(2200));  // Longer than a record's delta can hold.
    inside = Clock::now() - begun;
  }
  const auto outside = Clock::now() - before;
  const SeenSpan span = stop().only("long");
  EXPECT_GE(span.end_ns - span.begin_ns, inside.count() - 5000);
  EXPECT_LE(span.end_ns - span.begin_ns, outside.count() + 5000);
}

// Such a backlog builds up whenever the scheduler or a slow disk delays the drain.
TEST_F(Recorder, GivesBackTheMemoryOfABacklog) {
  if (heap_in_use() == 0) GTEST_SKIP() << "a sanitizer has the heap";
  recording::RecorderSettings settings;
  settings.has_channel = true;
  start(settings);
  std::string backlog;
  while (backlog.size() < (512 << 10)) backlog += recording::make_clock_entry();
  const size_t before = heap_in_use();
  recording::Channel::instance().post(backlog);
  ASSERT_TRUE(eventually([&] { return recorder_->stored_size() > backlog.size(); }));
  EXPECT_TRUE(eventually([&] { return heap_in_use() < before + backlog.size() / 8; })) << heap_in_use() - before;
  EXPECT_TRUE(stop().file_info.complete);
}

TEST_F(Recorder, CutsTheSpansThatADisableInterruptsAndIgnoresTheirEnds) {
  start();
  {
    const recording::Key scope = begin_scope("scope");
    const Operator interrupted("interrupted");
    recorder_->disable();
    run_operators("unseen", 1);
    const Operator begun_while_off("unseen");
    recorder_->enable();
    run_operators("after", 1);
    hooks::end_keyed(scope);
  }
  const Seen seen = stop();
  EXPECT_EQ(seen.spans.size(), 3U);
  EXPECT_TRUE(seen.only("scope").cut && seen.only("interrupted").cut);
  EXPECT_EQ(seen.only("interrupted").parent, "scope");
  EXPECT_FALSE(seen.only("after").cut);
  EXPECT_EQ(seen.only("after").parent, "");
}

TEST_F(Recorder, StaysBalancedWhenSwitchedUnderBusyThreads) {
  start();
  {
    const BusyThreads busy(4);
    for (int flip = 0; flip < 500; ++flip) {
      std::this_thread::yield();
      recorder_->disable();
      recorder_->enable();
    }
  }
  const Seen seen = stop();
  EXPECT_GT(seen.count("inner"), 0U);
  for (const SeenSpan& span : seen.spans) {
    const std::map<std::string, std::string> parents{{"inner", "outer"}, {"outer", "request"}, {"request", ""}};
    ASSERT_TRUE(span.parent.empty() || span.parent == parents.at(span.name)) << span.name << " in " << span.parent;
  }
}

TEST_F(Recorder, RestartsUnderBusyThreadsWithoutLeakingDescriptors) {
  const BusyThreads busy(4);
  const size_t descriptors = count_own("fd");
  for (int cycle = 0; cycle < 50; ++cycle) {
    start(with_buffer(1 << 20));
    std::this_thread::yield();
    ASSERT_TRUE(stop().file_info.complete);
  }
  EXPECT_EQ(count_own("fd"), descriptors);
}

TEST_F(Recorder, CountsEverySpanThatAnEmptyPoolDrops) {
  start(with_buffer(recording::kMinBufferSize));
  size_t rounds = 0;
  {
    const Operator around("around");
    std::latch holding(1);
    std::latch release(1);
    std::jthread holder([&] {
      run_operators("holds the other chunk", 1);
      holding.count_down();
      release.wait();
    });
    holding.wait();
    // If the drain is always scheduled at once, it can keep up for a while, so go on until spans are dropped.
    for (; rounds < 20 || (rounds < 2000 && recorder_->losses().pool_empty == 0); ++rounds) {
      const Operator outer("outer");
      run_operators("inner", 5000);
    }
    release.count_down();
  }
  const Seen seen = stop();
  EXPECT_GT(seen.file_info.dropped.pool_empty, 0U);
  EXPECT_GT(seen.gaps, 0U);
  EXPECT_EQ(seen.spans.size() + seen.file_info.dropped.total(), 2 + rounds * 5001);
  for (const SeenSpan& span : seen.spans) ASSERT_TRUE(span.name != "inner" || span.parent == "outer");
}

TEST_F(Recorder, StaysUnderMaxSizeAndCountsWhatDidNotFit) {
  recording::RecorderSettings settings;
  settings.disk.max_size = 100'000;
  start(settings);
  run_operators("add", 600'000);
  const Seen seen = stop();
  EXPECT_LE(std::filesystem::file_size(path_), 100'000U);
  EXPECT_GT(seen.file_info.dropped.max_size, 0U);
  EXPECT_EQ(seen.spans.size() + seen.file_info.dropped.max_size, 600'000U);
  EXPECT_TRUE(seen.file_info.complete);
}

TEST_F(Recorder, CountsTheStepMarksThatDidNotFit) {
  recording::RecorderSettings settings;
  settings.disk.max_size = 100'000;
  start(settings);
  constexpr uint64_t kSteps = 20'000;
  for (uint64_t step = 1; step <= kSteps; ++step) recorder_->mark_step(step);
  const Seen seen = stop();
  const auto kept = recording::Reader(path_).contents().steps;
  EXPECT_LT(kept.size(), kSteps);
  EXPECT_EQ(kept.size() + seen.file_info.limit_hits.at("step_marks"), kSteps);
  EXPECT_EQ(kept.back().number, kSteps);
}

TEST_F(Recorder, GoesOnAfterWritesFailAndCountsWhatTheyLost) {
  start(with_buffer(1 << 20));  // A small buffer, so that few chunks can wait out the failing writes.
  rlimit unlimited{};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const rlimit tight{std::filesystem::file_size(path_), unlimited.rlim_max};
  testing::internal::CaptureStderr();  // If stderr were a log file, the size limit would hit the warning too.
  {
    const Operator around("around");
    setrlimit(RLIMIT_FSIZE, &tight);
    run_operators("add", 100'000);
    std::ignore = eventually([&] { return recorder_->losses().write_failed > 0; });  // Checked below.
    setrlimit(RLIMIT_FSIZE, &unlimited);
    EXPECT_TRUE(eventually([&] { return recorder_->stored_size() > tight.rlim_cur + 1000; }));
    run_operators("add", 300'000);
  }
  const Seen seen = stop();
  testing::internal::GetCapturedStderr();
  EXPECT_GT(seen.file_info.dropped.write_failed, 0U);
  EXPECT_EQ(seen.spans.size() + seen.file_info.dropped.total(), 400'001U);
  EXPECT_FALSE(seen.only("around").cut);
}

TEST_F(Recorder, DropsAndCountsSpansPastTheDeepestStack) {
  start();
  for (uint32_t depth = 0; depth < recording::kMaxDepth + 7; ++depth) begin_scope("never ended");
  const Seen seen = stop();
  EXPECT_EQ(seen.spans.size(), recording::kMaxDepth);
  EXPECT_EQ(seen.file_info.dropped.too_deep, 7U);
}

TEST_F(Recorder, ClipsAVeryLongNameBetweenCharacters) {
  start();
  std::string name = "x";
  while (name.size() < 100'000) name += "é";
  hooks::end_keyed(begin_scope(name));
  EXPECT_EQ(stop().spans.at(0).name, name.substr(0, 4095));
}

TEST_F(Recorder, ShowsItsOpenSpansToAReaderWhileItIsWritten) {
  start();
  const Operator outer("outer");
  run_operators("add", 30'000);
  const Operator inner("inner");
  const Seen seen = read_back(path_);
  EXPECT_FALSE(seen.file_info.complete);
  EXPECT_EQ(seen.count("add"), 30'000U);
  ASSERT_EQ(seen.file_info.in_flight.size(), 2U);
  EXPECT_EQ(seen.file_info.in_flight[0].name, "outer");
  EXPECT_EQ(seen.file_info.in_flight[1].name, "inner");
}

}  // namespace
}  // namespace opscope::tests
