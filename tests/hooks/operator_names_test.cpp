#include "hooks/operators/operator_names.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <thread>
#include <vector>

#include "recording/write/name_table.hpp"

namespace opscope::tests {
namespace {

TEST(OperatorNames, ThreadsThatMeetANewOperatorTogetherShareOneSlot) {
  namespace names = hooks::operator_names;
  static constexpr char kSchema = 0;
  std::latch started(64);
  std::vector<std::jthread> threads(64);
  {
    // They queue up here, after each has seen that the operator is unknown.
    const std::lock_guard lock(recording::NameTable::instance().mutex_for_fork());
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        started.count_down();
        EXPECT_TRUE(names::learn(&kSchema, "met together"));
        EXPECT_NE(names::find(&kSchema), nullptr);
      });
    }
    started.wait();
  }
  threads.clear();
  const auto holders = [](names::ProbeRange run) {
    return std::ranges::count_if(run, [](const names::Slot& slot) { return slot.address == &kSchema; });
  };
  EXPECT_EQ(holders(names::probe_range_for<names::kSmallBits>(&kSchema)) +
                holders(names::probe_range_for<names::kLargeBits>(&kSchema)),
            1);
}

}  // namespace
}  // namespace opscope::tests
