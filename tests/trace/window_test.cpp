// Reading a window of a recording whose channel has many chunks.
#include <algorithm>
#include <random>

#include "hooks/tracks.hpp"
#include "recording/format/block.hpp"
#include "recording/write/thread_names.hpp"
#include "tests/support/event_log.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

class Windows : public RecordingTest {
 protected:
  static constexpr int kKernels = 6000;
  static constexpr uint64_t kLost = 5;

  // Each operator launches a kernel that runs a little later, on a clock that is a day ahead. The kernels are written
  // late and out of order, as by a real tracer. One long span covers them all, and is written last.
  void SetUp() override {
    namespace tracks = hooks::tracks;
    constexpr int64_t kDayNs = 86'400'000'000'000;
    recording::RecorderSettings settings = with_buffer(8 << 20);
    settings.has_channel = true;
    start(settings);
    const tracks::ClockId clock = tracks::own_clock("toy");
    const auto device_ns = [] { return recording::monotonic_ns() + kDayNs; };
    const auto tie = [&] {
      for (int pair = 0; pair < 5; ++pair) {  // A stall spoils one pair, and the reader uses the narrowest.
        const recording::Ticks before = recording::read_ticks();
        const int64_t ns = device_ns();
        tracks::tie_clock(clock, ns, before, recording::read_ticks());
      }
    };
    tie();
    std::vector<tracks::Span> kernels;
    int64_t busy_until_ns = 0;
    for (int index = 0; index < kKernels; ++index) {
      const Operator op("op");
      const auto launched = static_cast<int64_t>(recording::read_ticks());
      const int64_t begin_ns = std::max(busy_until_ns, device_ns() + 1'000'000) + 100;
      busy_until_ns = begin_ns + 2000;
      kernels.push_back({tracks::SpanKind::kKernel, tracks::stream_track("toy:0 stream 7", 0, 7), "kernel", clock,
                         begin_ns, busy_until_ns, recording::current_tid(), tracks::kTicksClock, launched});
    }
    while (device_ns() < busy_until_ns) continue;
    tie();
    const tracks::Span around{
        tracks::SpanKind::kOther, tracks::other_track("phases"), "long", clock, kernels.front().begin, busy_until_ns};
    std::mt19937 random(1);
    for (auto batch = kernels.begin(); batch != kernels.end(); batch += 200) std::shuffle(batch, batch + 200, random);
    tracks::count_lost(kLost - 1);
    tracks::write({tracks::SpanKind::kKernel, around.track, "ends before it begins", clock, 9, 3});
    for (const tracks::Span& kernel : kernels) {
      tracks::write(kernel);
      tracks::write_counter(tracks::counter("load", ""), clock, kernel.begin, 1);
    }
    tracks::write(around);
    recorder_.reset();
  }

  // Rewrites the file block by block. `change` may alter a channel chunk's summary and payload.
  template <typename Change>
  void rewrite_channel(Change change) {
    const File file(path_, O_RDONLY);
    std::string bytes(sizeof(recording::FileHeader), '\0');
    ASSERT_TRUE(file.read_at(0, bytes.data(), bytes.size()));
    for (uint64_t at = bytes.size(); auto block = recording::read_block(file, at, file.size());) {
      at = block->end();
      std::string payload;
      ASSERT_TRUE(recording::read_payload(file, *block, payload));
      const auto header = recording::read_struct<recording::ChunkHeader>(block->summary);
      if (block->header.kind == recording::BlockKind::kChunk && header.writer == recording::kChannelWriter) {
        change(header, block->summary, payload);
      }
      recording::append_block(bytes, block->header.kind, block->summary, payload);
    }
    ASSERT_TRUE(File(path_, O_WRONLY | O_TRUNC).write(bytes));
  }

  // What a window must hold, cut out of the events of a whole read.
  static std::vector<LoggedEvent> part_of(const std::vector<LoggedEvent>& events, const trace::Window& window) {
    std::vector<LoggedEvent> part;
    for (const LoggedEvent& event : events) {
      const bool is_span = event.kind == "span";
      if (!is_span && event.kind != "launch" && event.kind != "counter") continue;
      if (window.holds(event.begin_ns) || (event.begin_ns < window.from_ns && event.end_ns > window.from_ns)) {
        part.push_back(
            {event.kind, event.text, std::max(event.begin_ns, window.from_ns), std::min(event.end_ns, window.to_ns)});
      }
    }
    std::ranges::sort(part);
    return part;
  }

  void expect_windows_to_match_the_whole() {
    trace::Trace trace({path_});
    EventLog whole;
    trace.read(whole);
    const std::vector<LoggedEvent> all = part_of(whole.events, {});
    ASSERT_EQ(all.size(), 4U * kKernels + 1);
    std::mt19937 random(2);
    for (int round = 0; round < 12; ++round) {
      const int64_t from_ns = all[random() % all.size()].begin_ns;
      const trace::Window window{from_ns, from_ns + 1 + static_cast<int64_t>(random() % 200'000)};
      EventLog log;
      EXPECT_EQ(trace.read(log, {}, window).at(0).dropped.by_tracer, kLost);
      EXPECT_EQ(part_of(log.events, {}), part_of(all, window));
    }
  }
};

TEST_F(Windows, EachReadOfOneTraceGivesItsOwnPartOfTheWhole) { expect_windows_to_match_the_whole(); }

TEST_F(Windows, ARecordingThatStoresNoIndexGivesTheSameParts) {
  rewrite_channel([](const recording::ChunkHeader& header, std::string& summary, std::string& /*payload*/) {
    EXPECT_GT(summary.size(), sizeof header);
    summary.resize(sizeof header);
  });
  expect_windows_to_match_the_whole();
}

TEST_F(Windows, ChunksFarFromTheWindowAreNotRead) {
  EventLog whole;
  trace::Trace({path_}).read(whole);
  const int64_t first_ns = std::ranges::find(whole.events, "op", &LoggedEvent::text)->begin_ns;
  // Damage shows whether a chunk was read. No record in these chunks is as early as the first operator.
  uint64_t damaged = 0;
  rewrite_channel([&](const recording::ChunkHeader& header, std::string& /*summary*/, std::string& payload) {
    if (header.sequence < 2) return;
    payload = "not zstd";
    ++damaged;
  });
  ASSERT_GT(damaged, 10U);
  trace::Trace trace({path_});
  EventLog log;
  EXPECT_EQ(trace.read(log, {}, {0, first_ns + 1}).at(0).damaged_chunks, 0U);
  EXPECT_EQ(log.texts_of("span").size(), 1U);
  EXPECT_EQ(trace.read(log).at(0).damaged_chunks, damaged);
}

TEST_F(Windows, AReadStaysInsideTheSelection) {
  EventLog whole;
  const int64_t duration_ns = trace::Trace({path_}).read(whole).at(0).duration_ns;
  EventLog log;
  trace::Trace({path_}, {duration_ns / 8, duration_ns / 2, {}}).read(log, {}, {0, duration_ns / 4});
  EXPECT_EQ(part_of(log.events, {}), part_of(whole.events, {duration_ns / 8, duration_ns / 4}));
}

}  // namespace
}  // namespace opscope::tests
