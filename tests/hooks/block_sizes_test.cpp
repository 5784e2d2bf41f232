#include "hooks/memory/block_sizes.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace opscope::tests::block_sizes {
namespace {

using hooks::BlockSizes;

TEST(BlockSizes, AgreesWithAMapThroughGrowthAndRemovals) {
  std::mt19937 random(1);
  BlockSizes sizes;
  std::map<uintptr_t, int64_t> expected;
  int64_t total_bytes = 0;
  for (int step = 0; step < 50'000; ++step) {
    const uintptr_t address = 64 * (1 + random() % 6000);
    const int64_t bytes = random() % 3 == 0 ? 0 : static_cast<int64_t>(1 + random() % 1000);
    const int64_t before = std::exchange(expected[address], bytes);
    total_bytes += bytes - before;
    ASSERT_TRUE(before == 0 || sizes.may_hold(address));
    ASSERT_TRUE(bytes > 0 ? sizes.add(address, bytes) : sizes.remove(address) == before);
    ASSERT_EQ(sizes.total_bytes(), total_bytes);
  }
}

TEST(BlockSizes, RulesOutMostOtherBlocksAndThoseThatAreGone) {
  BlockSizes sizes;
  const auto held_of = [&](uintptr_t first, uintptr_t last) {
    int held = 0;
    for (uintptr_t block = first; block <= last; ++block) held += sizes.may_hold(64 * block) ? 1 : 0;
    return held;
  };
  for (uintptr_t block = 1; block <= 1000; ++block) sizes.add(64 * block, 8);
  EXPECT_EQ(held_of(1, 1000), 1000);
  EXPECT_LT(held_of(1001, 101'000), 10'000);
  for (uintptr_t block = 1; block <= 1000; ++block) sizes.remove(64 * block);
  EXPECT_EQ(held_of(1, 101'000), 0);
  sizes.add(64, 8);
  sizes.clear();
  EXPECT_FALSE(sizes.may_hold(64));
  EXPECT_EQ(sizes.remove(64), 0);
  EXPECT_EQ(sizes.total_bytes(), 0);
}

TEST(BlockSizes, RulesOutNoneOfManyBlocksWithOneHash) {
  BlockSizes sizes;
  sizes.add(64, 8);
  std::vector<uintptr_t> alike;
  for (uintptr_t address = 128; alike.size() < 300; address += 64) {
    if (sizes.may_hold(address)) alike.push_back(address);
  }
  for (const uintptr_t address : alike) sizes.add(address, 8);
  for (const uintptr_t address : alike) {
    ASSERT_TRUE(sizes.may_hold(address));
    ASSERT_EQ(sizes.remove(address), 8);
  }
  EXPECT_TRUE(sizes.may_hold(64));
}

}  // namespace
}  // namespace opscope::tests::block_sizes
