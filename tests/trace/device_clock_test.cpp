#include "trace/clocks/device_clock.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <utility>

namespace opscope::tests {
namespace {
namespace alignment {

using trace::ClockBracket;
using trace::DeviceClock;

constexpr int64_t kSecond = 1'000'000'000;

// A device clock that runs 200 ppm fast. Its rate also swings by 5 ppm every ten minutes, as if with the temperature.
double device_ns_at(double host_ns) {
  constexpr double kRadiansPerNs = 2 * std::numbers::pi / 600e9;
  return host_ns * (1 + 200e-6) + 5e-6 / kRadiansPerNs * std::sin(host_ns * kRadiansPerNs);
}

// A run as the events tracer sees it: each time is a float of milliseconds from the latest base.
struct Simulation {
  template <typename Delay>
  Simulation(int64_t seconds, uint32_t seed, Delay queued_ns) {
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<double> share(0, 1);
    double base_host_ns = 0;
    int64_t base_ns = 1'800'000'000 * kSecond;
    const auto read = [&](double host_ns) {
      const auto ms = static_cast<float>((device_ns_at(host_ns) - device_ns_at(base_host_ns)) / 1e6);
      return base_ns + std::llround(double{ms} * 1e6);
    };
    for (int64_t second = 1; second <= seconds; ++second) {
      const double host_ns = (static_cast<double>(second) + share(random) / 100) * 1e9;
      const double before_ns = 1000 + 4000 * share(random) + queued_ns(second, share(random));
      const double preempted_ns = share(random) < 0.02 ? 1e7 * share(random) : 0;
      const double after_ns = 1000 + 3000 * share(random) + preempted_ns;
      base_ns = read(host_ns);
      base_host_ns = host_ns;
      brackets.push_back({base_ns, std::llround(host_ns - before_ns), std::llround(host_ns + after_ns)});
      const double event_ns = host_ns + 1e9 * share(random);
      events.emplace_back(read(event_ns), std::llround(event_ns));
    }
    std::shuffle(brackets.begin(), brackets.end(), random);
  }

  struct Worst {
    int64_t error_ns = 0;
    int64_t bound_ns = 0;
    int64_t beyond_bound = 0;
  };

  Worst align() const {
    const DeviceClock clock(brackets);
    Worst worst;
    for (const auto& [device_ns, host_ns] : events) {
      const int64_t error_ns = std::abs(clock.to_ns(device_ns) - host_ns);
      const int64_t bound_ns = clock.error_ns(device_ns);
      worst = {std::max(worst.error_ns, error_ns), std::max(worst.bound_ns, bound_ns),
               worst.beyond_bound + (error_ns > bound_ns)};
    }
    return worst;
  }

  std::vector<ClockBracket> brackets;
  std::vector<std::pair<int64_t, int64_t>> events;  // Each event's measured time and true time.
};

TEST(DeviceClock, StaysWithinFiveMicrosecondsForADay) {
  const auto busy_now_and_then = [](int64_t second, double share) { return second % 100 >= 97 ? 5e8 * share : 0; };
  const auto worst = Simulation(24 * 3600, 1, busy_now_and_then).align();
  EXPECT_LE(worst.error_ns, 5000);
  EXPECT_LE(worst.bound_ns, 30'000);
  EXPECT_EQ(worst.beyond_bound, 0);
}

TEST(DeviceClock, BridgesHalfAMinuteOfOneSidedBrackets) {
  const auto worst = Simulation(600, 2, [](int64_t second, double) { return second % 60 > 30 ? 4e8 : 0; }).align();
  EXPECT_LE(worst.error_ns, 20'000);
  EXPECT_EQ(worst.beyond_bound, 0);
}

TEST(DeviceClock, OwnsUpWhenEveryBracketIsWide) {
  const auto worst = Simulation(600, 3, [](int64_t, double share) { return 1e6 + 1e8 * share; }).align();
  EXPECT_GT(worst.error_ns, 100'000);
  EXPECT_EQ(worst.beyond_bound, 0);
}

TEST(DeviceClock, DoubtsMoreTheFurtherItIsFromItsOnlyBracket) {
  const DeviceClock clock({{5 * kSecond, 1000, 3000}});
  EXPECT_EQ(clock.to_ns(5 * kSecond), 2000);
  EXPECT_EQ(clock.to_ns(6 * kSecond), kSecond + 2000);
  EXPECT_LE(clock.error_ns(5 * kSecond), 2000);
  EXPECT_GE(clock.error_ns(6 * kSecond), 200'000);
}

TEST(DeviceClock, FollowsAClockThatIsSteppedAndDoubtsTheMomentOfIt) {
  std::vector<ClockBracket> brackets;
  const auto device_ns = [](int64_t host_ns) { return host_ns + (host_ns > 10 * kSecond + 1 ? kSecond / 10 : 0); };
  for (int64_t ns = 0; ns <= 20 * kSecond; ns += kSecond) brackets.push_back({device_ns(ns), ns - 2000, ns + 2000});
  const DeviceClock clock(brackets);
  for (int64_t ns = 0; ns <= 20 * kSecond; ns += kSecond / 8) {
    const int64_t error_ns = std::abs(clock.to_ns(device_ns(ns)) - ns);
    EXPECT_LE(error_ns, clock.error_ns(device_ns(ns))) << ns;
    EXPECT_TRUE(error_ns <= 2500 || (ns > 10 * kSecond && ns < 11 * kSecond)) << ns;
  }
}

TEST(DeviceClock, NeverRunsBackwardsWhateverTheBracketsHold) {
  std::mt19937_64 random(4);
  const auto any = [&] { return static_cast<int64_t>(random()) >> (random() % 64); };
  for (int round = 0; round < 500; ++round) {
    std::vector<ClockBracket> brackets(1 + random() % 12);
    std::vector<int64_t> readings{std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
    for (ClockBracket& bracket : brackets) {
      bracket = {any(), any(), any()};
      readings.insert(readings.end(), {bracket.device_ns, bracket.device_ns / 2, any()});
    }
    std::ranges::sort(readings);
    const DeviceClock clock(brackets);
    int64_t before_ns = -(int64_t{1} << 61);
    for (const int64_t reading : readings) {
      ASSERT_LE(std::exchange(before_ns, clock.to_ns(reading)), clock.to_ns(reading)) << round;
      ASSERT_GE(clock.error_ns(reading), 0) << round;
    }
    ASSERT_LE(before_ns, int64_t{1} << 61);
  }
}

}  // namespace alignment
}  // namespace
}  // namespace opscope::tests
