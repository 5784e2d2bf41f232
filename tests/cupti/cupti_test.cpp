// The CUPTI tests that need the sanitizers or many cases. The Python tests in this folder cover everything else.
#include <dlfcn.h>

#include <atomic>
#include <random>
#include <thread>

#include "hooks/device/cupti/buffers.hpp"
#include "hooks/device/cupti/captures.hpp"
#include "hooks/device/cupti/clock.hpp"
#include "hooks/device/cupti/devices.hpp"
#include "hooks/device/cupti/tracer.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

TEST(Captures, AreCountedInTheOrderOfTimeHoweverManyThereAre) {
  hooks::cupti::Captures captures;
  captures.note(2, true);
  captures.note(1, false);  // The end of a capture whose begin was not seen.
  EXPECT_TRUE(captures.is_any_open());
  for (uint64_t ticks = 10; ticks < 10'000; ticks += 2) {
    captures.note(ticks + 1, false);
    captures.note(ticks, true);
  }
  EXPECT_TRUE(captures.is_any_open());
  captures.note(10'000, false);
  EXPECT_FALSE(captures.is_any_open());
}

TEST(ClockMap, FollowsAClockThatChangesItsRateAndKeepsItsFirstReading) {
  // Three ticks to the nanosecond, and from the 100th second on the clock is slewed by 500 ppm.
  constexpr uint64_t kEpoch = 1'800'000'000'000'000'000;
  const auto time_at = [](uint64_t ns) { return kEpoch + ns + (ns - std::min(ns, uint64_t{100'000'000'000})) / 2000; };
  hooks::cupti::ClockMap map;
  const auto error_at = [&](uint64_t ns) { return std::abs(static_cast<int64_t>(map.to_ticks(time_at(ns)) - 3 * ns)); };
  for (uint64_t ns = 1'000'000'000; ns <= 1'000'000'000'000; ns += 50'000'000) {
    map.tie(time_at(ns), 3 * ns);
    if (ns > 1'000'000'000) {
      ASSERT_LE(error_at(ns - 12'345'678), 6) << ns;
    }
  }
  EXPECT_LE(error_at(1'000'000'000), 6);
  for (const uint64_t impossible : {uint64_t{0}, uint64_t{5}, UINT64_MAX}) EXPECT_EQ(map.to_ticks(impossible), 0);
}

TEST(CuptiClock, GivesNoTimeFromBeforeTheSystemClockWasSet) {
  static int64_t offset_ns = 0;
  const auto read = []() noexcept { return static_cast<uint64_t>(recording::monotonic_ns() + offset_ns); };
  recording::choose_clock();
  hooks::cupti::Clock clock({read, true});
  const uint64_t earlier = read();
  EXPECT_TRUE(clock.read());
  EXPECT_NE(clock.to_ticks(earlier), 0);

  offset_ns += 2'000'000'000;
  EXPECT_FALSE(clock.read());
  const recording::Ticks before = recording::read_ticks();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const uint64_t later = read();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const recording::Ticks after = recording::read_ticks();
  EXPECT_TRUE(clock.read());
  EXPECT_EQ(clock.to_ticks(earlier), 0);
  EXPECT_GT(clock.to_ticks(later), before);
  EXPECT_LT(clock.to_ticks(later), after);
}

class Cupti : public RecordingTest {
 protected:
  void SetUp() override {
#ifdef CUPTI_STAND_IN
    library_ = dlopen(CUPTI_STAND_IN, RTLD_NOW);
    ASSERT_NE(library_, nullptr) << dlerror();
    for (const char* variable : kVariables) setenv(variable, CUPTI_STAND_IN, 1);
    find<void()>("stand_in_reset")();
#else
    GTEST_SKIP() << "NVIDIA's headers were not found; set OPSCOPE_CUPTI_HEADERS";
#endif
  }

  void TearDown() override {
    for (const char* variable : kVariables) unsetenv(variable);
    unsetenv("TEARDOWN_CUPTI");
  }

  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  int64_t get(const char* knob) const { return find<int64_t(const char*)>("stand_in_get")(knob); }
  void set(const char* knob, int64_t value) const { find<void(const char*, int64_t)>("stand_in_set")(knob, value); }
  void launch() const { find<void(const char*)>("job_launch_through_driver")("kernel"); }

  std::unique_ptr<hooks::Tracer> start_tracer() {
    hooks::Metadata metadata;
    auto tracer = hooks::make_cupti_tracer({}, metadata);
    recording::RecorderSettings settings = with_buffer(64 << 20);
    settings.has_channel = true;
    start(settings);
    tracer->start();
    return tracer;
  }

  // Fills more buffers than opscope will hold, and returns how many bytes CUPTI then had.
  int64_t flood() {
    const auto tracer = start_tracer();
    set("hold_work", 1);
    find<void(int)>("job_flood_with_untimed_kernels")(kFlood);
    const int64_t held_bytes = get("held_bytes");
    set("hold_work", 0);
    tracer->stop();
    return held_bytes;
  }

  static constexpr int kFlood = 170'000;
  static constexpr std::array kVariables{"OPSCOPE_CUPTI", "OPSCOPE_CUDA_DRIVER"};
  void* library_ = nullptr;
};

TEST_F(Cupti, OccupancyAgreesWithNvidiasHeaderOnEveryGeneration) {
  const auto expected_blocks = find<int(int, int, int, int, int)>("stand_in_resident_blocks");
  const hooks::cupti::Driver driver = hooks::cupti::load_library().driver;
  std::mt19937 random(3);  // NOLINT(cert-msc51-cpp)
  const auto up_to = [&](int most) { return std::uniform_int_distribution(0, most)(random); };
  int compared = 0;
  for (uint32_t ordinal = 0; const auto device = hooks::cupti::ask_about_device(driver, ordinal); ++ordinal) {
    for (int trial = 0; trial < 2000; ++trial) {
      const int threads = trial % 2 == 0 ? 32 << up_to(5) : 1 + up_to(1100);
      const int registers = up_to(255) >> up_to(2);
      const hooks::cupti::LaunchShape shape{
          {1, 1, 1}, {threads, 1, 1}, up_to(48 << 10) >> up_to(16), up_to(230 << 10) >> up_to(18), 0};
      const int expected = expected_blocks(static_cast<int>(ordinal), threads, registers, shape.static_shared_bytes,
                                           shape.dynamic_shared_bytes);
      compared += expected > 0 ? 1 : 0;
      if (expected < 0) continue;
      ASSERT_EQ(hooks::cupti::resident_blocks(*device, shape, registers), expected)
          << device->name << ": " << threads << " threads, " << registers << " registers, " << shape.static_shared_bytes
          << " + " << shape.dynamic_shared_bytes << " bytes";
    }
  }
  EXPECT_GT(compared, 10'000);
}

class CuptiWithTeardown : public Cupti, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(OffAndOn, CuptiWithTeardown, testing::Values("0", "1"));

TEST_P(CuptiWithTeardown, SwitchesAndFlushesAmongLaunchingThreadsLoseNoKernel) {
  setenv("TEARDOWN_CUPTI", GetParam(), 1);
  const auto tracer = start_tracer();
  std::atomic<bool> is_over{false};
  const auto until_over = [&](auto work) {
    return std::thread([&is_over, work] {
      for (; !is_over; std::this_thread::sleep_for(std::chrono::microseconds(200))) work();
    });
  };
  std::array threads{until_over([&] { launch(); }), until_over([&] { launch(); }),
                     until_over([&] { tracer->flush(); })};
  for (int round = 0; round < 10; ++round) {
    for (int count = 0; count < 200; ++count) launch();
    if (round % 2 == 0) tracer->stop();
    if (round % 2 == 0) tracer->start();
    hooks::lend_cupti(true);
    hooks::lend_cupti(false);
  }
  tracer->stop();
  is_over = true;
  for (std::thread& thread : threads) thread.join();

  const Seen seen = stop();
  EXPECT_GE(get("work_records"), 2000);
  EXPECT_EQ(seen.count("kernel"), get("work_records"));
  EXPECT_EQ(seen.file_info.dropped.total(), 0);
  EXPECT_EQ(get("unsafe_finalisations"), 0);
}

TEST_F(Cupti, BuffersAreBoundedAndWhatDoesNotFitIsCounted) {
  set("version", 130001);
  EXPECT_LE(flood(), 32 << 20);
  EXPECT_GT(get("refusals"), 0);
  EXPECT_EQ(stop().file_info.dropped.by_tracer, kFlood);
}

TEST_F(Cupti, AHundredThreadsOfABusyJobEachGetABuffer) {
  using hooks::cupti::Buffers;
  set("version", 130001);
  Buffers::instance().open(hooks::cupti::load_library());
  Buffers::instance().set_size(64 << 20);
  std::array<uint8_t*, 100> buffers{};
  size_t size = 0;
  size_t max_records = 0;
  for (uint8_t*& buffer : buffers) Buffers::request(&buffer, &size, &max_records);
  EXPECT_EQ(std::ranges::count(buffers, nullptr), 0);
  for (uint8_t* buffer : buffers) Buffers::complete(nullptr, 0, buffer, 0, 0);
  Buffers::instance().close();
}

TEST_F(Cupti, ALibraryThatWouldCrashIsNeverRefusedABuffer) {
  set("version", 26);
  EXPECT_GT(flood(), 32 << 20);
  EXPECT_EQ(get("refusals"), 0);
  EXPECT_EQ(stop().file_info.dropped.by_tracer, kFlood);
}

}  // namespace
}  // namespace opscope::tests
