#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "hooks/sampler/container.hpp"
#include "hooks/sampler/pace.hpp"
#include "hooks/sampler/thread_sampler.hpp"
#include "hooks/sampler/tracer.hpp"
#include "recording/read/reader.hpp"
#include "recording/write/name_table.hpp"
#include "recording/write/thread_names.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

using hooks::sampler::SampleWriter;
using hooks::sampler::ThreadSample;
using trace::ThreadState;

class SamplerTest : public RecordingTest {
 protected:
  void start_with_samples(recording::Mode mode = recording::Mode::kTrace, uint64_t buffer_size = 8 << 20) {
    recording::RecorderSettings settings = with_buffer(buffer_size);
    settings.mode = mode;
    settings.has_channel = settings.has_samples = true;
    start(settings);
  }

  trace::Samples read_samples() const { return trace::Trace({path_}).read_samples(0); }

  static recording::NameId function_named(const std::string& name) {
    const std::string bytes = std::string(bytes_of(recording::FunctionEntry{0, 1, 0})) + name;
    return recording::NameTable::instance().add_recording_detail(recording::DetailRoom::kFunctions, bytes);
  }

  static void write_round(SampleWriter& writer, std::vector<ThreadSample>& threads) {
    std::vector<ThreadSample*> all;
    all.reserve(threads.size());
    for (ThreadSample& thread : threads) all.push_back(&thread);
    // Two samples at one nanosecond would be one.
    for (const int64_t since_ns = monotonic_ns(); monotonic_ns() - since_ns < 1000;) continue;
    writer.write({recording::read_ticks(), all, all, nullptr, 0});
  }
};

std::vector<uint32_t> lines_of(const trace::Samples& samples, trace::StackId stack) {
  std::vector<uint32_t> lines;
  for (; stack != 0; stack = samples.frames[stack].caller) lines.insert(lines.begin(), samples.frames[stack].line);
  return lines;
}

TEST_F(SamplerTest, RandomStacksReadBackAsWrittenAndTheRingKeepsTheLatest) {
  for (const recording::Mode mode : {recording::Mode::kTrace, recording::Mode::kFlight}) {
    start_with_samples(mode, mode == recording::Mode::kFlight ? 2 * recording::kChunkSize : 8 << 20);
    const recording::NameId function = function_named("f");
    std::minstd_rand random(7);
    std::vector<ThreadSample> threads(1);
    threads[0].state = ThreadState::kRunning;
    std::vector<std::vector<uint32_t>> written;
    SampleWriter writer;
    for (int round = 0; round < 8000; ++round) {
      auto& frames = threads[0].stack.frames;
      frames.resize(threads[0].unchanged_frames = random() % (frames.size() + 1));
      for (auto more = random() % 8; more > 0; --more)
        frames.push_back({function, static_cast<uint32_t>(random() % 500)});
      written.emplace_back();
      for (const auto& frame : frames) written.back().push_back(frame.line);
      write_round(writer, threads);
    }
    recorder_.reset();
    const trace::Samples samples = read_samples();
    const std::vector<trace::Sample>& read = samples.threads.at(0).samples;
    ASSERT_EQ(read.size() == written.size() - 1, mode == recording::Mode::kTrace);
    ASSERT_GT(read.size(), 500U);
    for (size_t at = 1; at <= read.size(); ++at) {
      ASSERT_EQ(lines_of(samples, read[read.size() - at].stack), written[written.size() - at]);
    }
  }
}

TEST_F(SamplerTest, ThreadsThatStayBlockedTakeNoRoom) {
  start_with_samples();
  std::vector<ThreadSample> threads(3);
  for (uint32_t tid = 0; ThreadSample & thread : threads) {
    thread.tid = ++tid;
    thread.state = ThreadState::kSleeping;
    thread.stack.frames = {{function_named("waits"), 5}};
  }
  SampleWriter writer;
  for (int round = 0; round <= 20'000; ++round) write_round(writer, threads);
  writer.pause();
  recorder_.reset();
  recording::Reader reader(path_);
  ASSERT_EQ(reader.contents().samples.chunks.size(), 1U);
  EXPECT_LT(reader.read_chunk(reader.contents().samples.chunks[0])->header.words, 20U);
  const trace::Samples samples = read_samples();
  ASSERT_EQ(samples.threads.at(2).samples.size(), 1U);
  EXPECT_EQ(samples.threads[2].samples[0].count, 20'000U);
}

TEST_F(SamplerTest, AProgramWithoutPythonGetsItsThreadsStates) {
  start_with_samples();
  std::atomic<uint32_t> busy_tid{0};
  std::atomic<bool> done{false};
  std::thread busy([&] {
    for (busy_tid = recording::current_tid(); !done;) continue;
  });
  hooks::Metadata metadata;
  const auto sampler = hooks::make_sampler({}, metadata);
  sampler->start();
  const auto has_been = [&](uint32_t tid, ThreadState state) {
    const trace::Samples samples = read_samples();
    const trace::SampledThread* thread = samples.thread_with(tid);
    return thread != nullptr && std::ranges::count(thread->samples, state, &trace::Sample::state) > 0;
  };
  bool has_both = false;
  for (int turn = 0; turn < 1000 && !has_both; ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    has_both = has_been(busy_tid, ThreadState::kRunning) && has_been(recording::current_tid(), ThreadState::kSleeping);
  }
  done = true;
  busy.join();
  sampler->finish(false);
  EXPECT_TRUE(has_both);
  EXPECT_FALSE(read_samples().has_stacks());
}

TEST(PaceTest, ADayWithoutOperatorsTakesAsManySamplesAsTenMinutesWithThem) {
  constexpr int64_t kPeriodNs = 10'000'000;
  hooks::sampler::Pace pace(kPeriodNs, true, 1);
  pace.note_activity(1, 5);
  int64_t samples = 0;
  int64_t last_ns = 0;
  int64_t now_ns = 1;
  for (; now_ns < 86'400'000'000'000; now_ns += kPeriodNs) {
    if (!pace.leaves_out(now_ns, last_ns, kPeriodNs)) last_ns = now_ns, ++samples;
  }
  EXPECT_LT(samples, 600 * 100);
  pace.note_activity(now_ns, 6);
  EXPECT_FALSE(pace.leaves_out(now_ns, now_ns - kPeriodNs, kPeriodNs));
}

TEST(ContainerTest, TheTightestLimitAmongTheAncestorsCountsInBothVersions) {
  const Folder root;
  const auto write = [&](const std::string& path, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("pod/cpu.max", "150000 100000\n");
  write("pod/memory.max", "max\n");
  write("pod/job/cpu.max", "max 100000\n");
  write("pod/job/memory.max", "2147483648\n");
  const auto two = hooks::sampler::find_limits("0::/pod/job\n", root / ".");
  EXPECT_EQ(std::tuple(two.cores, two.memory_bytes, two.cpu_folder), std::tuple(1.5, 1ULL << 31, root / "./pod"));

  write("cpu/cpu.cfs_quota_us", "50000\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  const auto one = hooks::sampler::find_limits("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n", root / ".");
  EXPECT_EQ(std::pair(one.cores, one.memory_bytes), std::pair(0.5, uint64_t{0}));
  EXPECT_EQ(hooks::sampler::parse_throttling("usage_usec 9\nnr_periods 40\nnr_throttled 30\n").throttled_periods, 30U);
}

}  // namespace
}  // namespace opscope::tests
