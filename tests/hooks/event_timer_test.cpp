// The threading of the events tracer, for the sanitizers. The Python tests check its results on the test device.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <new>
#include <thread>

#include "hooks/device/events/devices.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {
namespace instant_device {

using hooks::EventOutcome;
using hooks::Place;

std::atomic<int> events_alive{0};

// An event is the host's time at which it was recorded.
constexpr hooks::EventBackend kBackend{
    .classify = nullptr,
    .find_places = nullptr,
    .type_name = [](int8_t) noexcept { return "instant"; },
    .current_index = nullptr,
    .current_stream = [](Place, int64_t*) noexcept { return EventOutcome::kDone; },
    .record =
        [](Place, int64_t, void** event) noexcept {
          if (*event == nullptr) ++events_alive;
          delete static_cast<int64_t*>(*event);
          *event = new (std::nothrow) int64_t(recording::monotonic_ns());
          return EventOutcome::kDone;
        },
    .destroy =
        [](Place, void* event) noexcept {
          events_alive -= event != nullptr;
          delete static_cast<int64_t*>(event);
        },
    .adopt_thread = [](Place, bool*) noexcept { return EventOutcome::kDone; },
    .quiet_stream = [](Place, int64_t*) noexcept { return EventOutcome::kDone; },
    .is_capturing = nullptr,
    .query = [](Place, void*) noexcept { return EventOutcome::kDone; },
    .elapsed =
        [](Place, void* from, void* to, double* ms) noexcept {
          *ms = static_cast<double>(*static_cast<int64_t*>(to) - *static_cast<int64_t*>(from)) / 1e6;
          return EventOutcome::kDone;
        },
    .failure = nullptr};

using EventTimers = RecordingTest;

TEST_F(EventTimers, EveryPairThatBeginsAmidSwitchesIsWrittenOrCountedAndItsEventsAreFreed) {
  namespace devices = hooks::event_devices;
  recording::RecorderSettings settings;
  settings.has_channel = true;
  start(settings);
  std::atomic<uint64_t> begun{0};
  std::atomic<bool> done{false};
  const auto work = [&](int8_t index, int64_t stream) {
    const Place place = devices::resolve(kBackend, {{1, index}, true}).value_or(Place{});
    for (; !done; std::this_thread::sleep_for(std::chrono::microseconds(50))) {
      hooks::EventPair pair{.stream = stream, .name = "work"};
      const auto timer = devices::find_timer(place);
      if (!timer || !timer->begin(pair)) continue;
      ++begun;
      timer->end(std::move(pair));
    }
  };
  std::array threads{std::thread(work, int8_t{0}, 0), std::thread(work, int8_t{0}, 1), std::thread(work, int8_t{1}, 0)};
  for (int round = 0; round < 8; ++round) {
    devices::start(kBackend, nullptr);
    for (const uint64_t before = begun; begun < before + 50;) devices::flush();
    devices::stop(false);
  }
  done = true;
  for (std::thread& thread : threads) thread.join();

  const Seen seen = stop();
  EXPECT_EQ(seen.count("work") + seen.file_info.dropped.by_tracer, begun);
  EXPECT_GE(seen.count("work"), 8U * (50 - threads.size()));
  EXPECT_LE(events_alive, 4);  // Each device keeps its base and a spare.
}

}  // namespace instant_device
}  // namespace
}  // namespace opscope::tests
