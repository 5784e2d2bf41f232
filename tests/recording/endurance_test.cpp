#include <latch>

#include "analysis/summary/summary.hpp"
#include "tests/support/busy_threads.hpp"
#include "tests/support/waiting.hpp"

namespace opscope::tests {
namespace {

class Endurance : public RecordingTest, public testing::WithParamInterface<recording::Mode> {
 protected:
  void start_in_mode(uint64_t buffer_size = recording::kDefaultBufferSize) {
    auto settings = with_buffer(buffer_size);
    settings.mode = GetParam();
    start(settings);
  }

  // Counts the free chunks by reading the chunk pool, which is at the end of the live file.
  size_t free_chunks() const {
    const File live_file(path_ + ".live", O_RDONLY);
    const uint64_t size = live_file.size();
    size_t count = 0;
    for (uint64_t back = recording::kDefaultBufferSize; back > 0; back -= recording::kChunkSize) {
      recording::ChunkHeader header{};
      if (live_file.read_at(size - back, &header, sizeof header) && header.writer == 0) ++count;
    }
    return count;
  }

  analysis::Summary summary_of(const std::string& path) {
    trace::Trace trace({path});
    return analysis::summarize(trace, {});
  }

  analysis::Summary stop_and_summarize() {
    recorder_.reset();
    return summary_of(path_);
  }
};

TEST_P(Endurance, TenThousandShortLivedThreadsFitTheDefaultPool) {
  start_in_mode();
  for (int batch = 0; batch < 50; ++batch) {
    // The drain frees each ended thread's chunk, but may be scheduled late, so wait for it. Flight mode needs no drain.
    ASSERT_TRUE(GetParam() == recording::Mode::kFlight || eventually([&] { return free_chunks() > 250; }));
    for (int thread = 0; thread < 200; ++thread) std::jthread([] { run_operators("add", 3); }).join();
  }
  const trace::FileInfo file_info = stop_and_summarize().file_infos.at(0);
  EXPECT_EQ(file_info.dropped.total(), 0U);
  EXPECT_EQ(file_info.spans + file_info.overwritten, 30'000U);
}

TEST_P(Endurance, FiveHundredAndTwelveLiveThreadsFitTheDefaultPool) {
  start_in_mode();
  std::latch all_recording(512);
  std::vector<std::jthread> threads(512);
  for (auto& thread : threads) {
    thread = std::jthread([&] {
      const Operator waiting("waiting");
      all_recording.arrive_and_wait();
      run_operators("add", 100);
    });
  }
  threads.clear();
  const trace::FileInfo file_info = stop_and_summarize().file_infos.at(0);
  EXPECT_EQ(file_info.threads, 512U);
  EXPECT_EQ(file_info.spans, 512U * 101);
}

TEST_P(Endurance, SnapshotsAreWholeWhileBusyThreadsTurnThePoolOver) {
  start_in_mode(1 << 20);
  std::vector<std::string> paths;
  // The snapshots are read afterwards. Otherwise the recording would grow during each read, and so slow the next.
  for (const BusyThreads busy(3); paths.size() < 30; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    const File file(paths.emplace_back(folder_ / ("snapshot-" + std::to_string(paths.size()))), O_WRONLY | O_CREAT);
    recorder_->snapshot("test", false, [&](std::string_view bytes) { file.write(bytes); });
    recorder_->activity();
  }
  for (const std::string& path : paths) {
    const trace::FileInfo file_info =
        GetParam() == recording::Mode::kStats ? summary_of(path).file_infos.at(0) : read_back(path).file_info;
    ASSERT_TRUE(file_info.complete);
    ASSERT_EQ(file_info.dropped.damaged + file_info.damaged_bytes + file_info.damaged_chunks, 0U);
  }
}

TEST_P(Endurance, SpansThatDoNotNestAreCountedOnceAndWhole) {
  start_in_mode();
  for (int round = 0; round < 500; ++round) {
    const recording::Key outer = begin_scope("outer");
    const recording::Key generator = begin_scope("generator");
    run_operators("add", 10);
    hooks::end_keyed(outer);
    hooks::end_keyed(generator);
    recording::Key handed_over = 0;
    std::jthread([&] { handed_over = begin_scope("handed over"); }).join();
    hooks::end_keyed(handed_over);
  }
  for (const analysis::SummaryRow& row : stop_and_summarize().rows) {
    EXPECT_EQ(row.count, row.name == "add" ? 5000U : 500U) << row.name;
    EXPECT_EQ(row.cut, 0U) << row.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Modes, Endurance,
                         testing::Values(recording::Mode::kTrace, recording::Mode::kFlight, recording::Mode::kStats),
                         [](const auto& mode) { return std::string(name_of(mode.param)); });

}  // namespace
}  // namespace opscope::tests
