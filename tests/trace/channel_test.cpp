#include <numeric>
#include <random>
#include <thread>

#include "analysis/summary/summary.hpp"
#include "hooks/tracks.hpp"
#include "recording/write/thread_names.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

namespace tracks = hooks::tracks;

class Channel : public RecordingTest {
 protected:
  void start_with_channel(recording::Mode mode = recording::Mode::kTrace, uint64_t buffer = 8 << 20) {
    recording::RecorderSettings settings = with_buffer(buffer);
    settings.mode = mode;
    settings.has_channel = true;
    start(settings);
    now_ns_ = recording::monotonic_ns();
  }

  // At microseconds from the start.
  tracks::Span kernel(std::string_view name, int64_t begin_us, int64_t end_us) const {
    return {.kind = tracks::SpanKind::kKernel,
            .track = tracks::stream_track("toy:0 stream 7", 0, 7),
            .name = name,
            .clock = tracks::kMonotonicClock,
            .begin = now_ns_ + begin_us * 1000,
            .end = now_ns_ + end_us * 1000};
  }

  static tracks::Span launched_now(tracks::Span span) {
    span.tid = recording::current_tid();
    span.launched = static_cast<int64_t>(recording::read_ticks());
    return span;
  }

  std::map<std::string, analysis::SummaryRow> rows(const std::string& by) const {
    trace::Trace trace({path_});
    std::map<std::string, analysis::SummaryRow> named;
    for (const auto& row : analysis::summarize(trace, {by}).rows) named[row.name] = row;
    return named;
  }

  int64_t now_ns_ = 0;
};

constexpr int64_t kMinuteUs = 60'000'000;

TEST_F(Channel, PutsShuffledSpansOfManyChunksInOrder) {
  start_with_channel();
  std::vector<int64_t> begins_us(5000);
  std::iota(begins_us.begin(), begins_us.end(), 0);
  std::shuffle(begins_us.begin(), begins_us.end(), std::mt19937(1));
  for (const int64_t begin_us : begins_us) tracks::write(kernel("k", begin_us, begin_us + 1));
  const Seen seen = stop();
  ASSERT_EQ(seen.spans.size(), 5000U);
  EXPECT_EQ(seen.tracks.size(), 1U);
  EXPECT_EQ(seen.spans.back().end_ns - seen.spans.front().begin_ns, 5'000'000);
  EXPECT_EQ(seen.file_info.threads, 0U);
}

TEST_F(Channel, GivesKernelsThatOverlapLanesOfTheirOwn) {
  start_with_channel();
  tracks::write(kernel("long", 0, 100));
  tracks::write(kernel("beside", 10, 20));
  tracks::write(kernel("after", 100, 110));
  const Seen seen = stop();
  EXPECT_EQ(seen.only("beside").track.lane, 1U);
  EXPECT_EQ(seen.only("after").track.lane, 0U);
  EXPECT_EQ(seen.only("after").track.stream, 7);
}

TEST_F(Channel, ChargesDeviceWorkThroughItsCallToTheOperatorsAroundIt) {
  start_with_channel();
  tracks::Span work;
  tracks::Span call{.kind = tracks::SpanKind::kRuntimeCall, .name = "launch", .tid = recording::current_tid()};
  {
    const Operator outer("outer");
    run_operators("idle", 3000);  // So that the launch is not in the thread's first chunk.
    const Operator inner("inner");
    work = launched_now(kernel("k", kMinuteUs, kMinuteUs + 50));
    call.begin = work.launched;
    std::this_thread::sleep_for(std::chrono::microseconds(10));
    call.end = static_cast<int64_t>(recording::read_ticks());
  }
  recorder_->disable();
  tracks::write(work);
  tracks::write(call);
  EXPECT_EQ(stop().only("launch").parent, "inner");
  auto by_op = rows("op");
  EXPECT_EQ(by_op["outer"].device_ns, 50'000U);
  EXPECT_EQ(by_op["outer"].self_device_ns, 0U);
  EXPECT_EQ(by_op["inner"].self_device_ns, 50'000U);
  EXPECT_EQ(by_op["idle"].device_ns, 0U);
  EXPECT_FALSE(by_op.contains("k"));
  EXPECT_EQ(rows("kernel").at("k").total_ns, 50'000U);
}

TEST_F(Channel, MovesWorkThatPrecedesItsLaunchAndKeepsItsLength) {
  start_with_channel();
  std::this_thread::sleep_for(std::chrono::milliseconds(3));
  {
    const Operator op("op");
    tracks::write(launched_now(kernel("first", 0, 5)));
    tracks::write(launched_now(kernel("second", 5, 12)));
  }
  const Seen seen = stop();
  EXPECT_GE(seen.only("first").begin_ns, seen.only("op").begin_ns);
  EXPECT_GE(seen.only("second").begin_ns, seen.only("first").end_ns);
  EXPECT_EQ(seen.only("second").end_ns - seen.only("second").begin_ns, 7000);
  EXPECT_EQ(seen.only("second").track.lane, 0U);
  EXPECT_EQ(seen.file_info.warnings.size(), 1U);
}

TEST_F(Channel, CountsSpansThatWereLostOrCannotBePlaced) {
  start_with_channel();
  tracks::count_lost(40);
  tracks::write(kernel("backwards", 9, 3));
  tracks::Span untied = kernel("untied", 0, 1);
  untied.clock = tracks::own_clock("never tied");
  tracks::write(untied);
  const Seen seen = stop();
  EXPECT_TRUE(seen.spans.empty());
  EXPECT_EQ(seen.file_info.dropped.by_tracer, 42U);
}

TEST_F(Channel, KeepsMetadataAndAccountsForEverySpanInARingThatIsNeverStopped) {
  start_with_channel(recording::Mode::kFlight, 4 * recording::kChunkSize);
  tracks::set_metadata("device", "toy");
  tracks::describe_device(3, tracks::Arguments().add("numSms", 132));
  for (int64_t index = 0; index < 20'000; ++index) tracks::write(kernel("k", kMinuteUs + index, kMinuteUs + index + 1));
  const Seen seen = read_back(path_);
  EXPECT_GT(seen.file_info.overwritten, 0U);
  EXPECT_EQ(seen.spans.size() + seen.file_info.overwritten, 20'000U);
  EXPECT_EQ(seen.file_info.metadata.at("device"), "toy");
  EXPECT_EQ(std::get<int64_t>(seen.file_info.devices.at(3).at(0).value), 132);
}

TEST_F(Channel, DoesNotPassForActivityOfTheJob) {
  start_with_channel();
  run_operators("op", 1);
  const uint64_t before = recorder_->activity();
  for (int64_t index = 0; index < 2000; ++index) tracks::write(kernel("k", index, index + 1));
  EXPECT_EQ(recorder_->activity(), before);
}

TEST_F(Channel, TakesWritesFromOtherThreadsThroughStartsAndStops) {
  std::atomic<bool> done{false};
  const tracks::Span span = kernel("k", 0, 1);
  std::thread writer([&] {
    while (!done) {
      tracks::write(span);
      std::this_thread::sleep_for(std::chrono::microseconds(5));
    }
  });
  for (int round = 0; round < 20; ++round) {
    start_with_channel();
    tracks::write(kernel("mine", 0, 1));
    EXPECT_EQ(stop().count("mine"), 1U);
  }
  done = true;
  writer.join();
}

}  // namespace
}  // namespace opscope::tests
