// The direct hook's wrapper, around functions of every shape that the calling convention has.
#include "hooks/operators/direct/wrapper.hpp"

#include <gtest/gtest.h>
#include <pthread.h>

#include <deque>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace opscope::tests {
namespace {

#if defined(__x86_64__)

std::vector<bool> wrapper_ends;

// Does what the replacement of LibTorch's function does. The end function changes every register that it may.
void take_note() {
  ASSERT_NE(std::exchange(hooks::opscope_direct_thread.pending.op, nullptr), nullptr);
  hooks::opscope_direct_thread.pending.call->end = [](hooks::WrappedCall& /*call*/, bool has_returned) noexcept {
    wrapper_ends.push_back(has_returned);
    asm volatile("xor %%eax, %%eax; xor %%edx, %%edx; pxor %%xmm0, %%xmm0; pxor %%xmm1, %%xmm1" ::
                     : "rax", "rdx", "xmm0", "xmm1");
  };
}

template <typename Function>
Function* wrapped(Function* function, uint8_t stack_words, bool has_reals) {
  static std::deque<hooks::DirectOperator> facts;
  wrapper_ends.clear();
  facts.push_back({"test", stack_words, has_reals});
  return reinterpret_cast<Function*>(hooks::wrap(reinterpret_cast<void*>(function), 1, facts.back(), false));
}

struct TwoIntegers {
  int64_t first, second;
};
struct TwoReals {
  double first, second;
};
struct ThreeWords {
  int64_t first, second, third;
};

TEST(Wrapper, ReturnsEveryResultRegister) {
  const auto [a, b] = wrapped(
      +[](int64_t x, int64_t y) {
        return take_note(), TwoIntegers{y, x};
      },
      0, false)(3, 4);
  const auto [c, d] = wrapped(
      +[](double x, double y) {
        return take_note(), TwoReals{y, x};
      },
      0, true)(0.5, 1.5);
  EXPECT_EQ(std::tuple(a, b, c, d), std::tuple(4, 3, 1.5, 0.5));
  EXPECT_EQ(wrapper_ends, std::vector{true});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is the calling convention that is tested.
std::string list_arguments(int a, double b, TwoIntegers c, ThreeWords d, std::string e, TwoIntegers f, int g, int h,
                           TwoReals i, TwoReals j, TwoReals k, TwoReals l, double m, double n) {
  take_note();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) % 16, 0U);
  return testing::PrintToString(std::tuple(a, b, c.first, c.second, d.first, d.second, d.third, e, f.first, f.second, g,
                                           h, i.first, i.second, j.first, j.second, k.first, k.second, l.first,
                                           l.second, m, n));
}

TEST(Wrapper, PassesArgumentsInRegistersAndOnTheStack) {
  // On the stack are d, f, h, l and n.
  EXPECT_EQ(wrapped(list_arguments, 9, true)(1, 2, {3, 4}, {5, 6, 7}, "8", {9, 10}, 11, 12, {13, 14}, {15, 16},
                                             {17, 18}, {19, 20}, 21, 22),
            R"((1, 2, 3, 4, 5, 6, 7, "8", 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22))");
}

TEST(Wrapper, EndsOnceWhenAnExceptionPassesAndAfterTheDestructorsInside) {
  struct Inner {
    ~Inner() { wrapper_ends.push_back(true); }
  };
  const auto throws = +[](ThreeWords words) {
    take_note();
    const Inner inner;
    throw std::runtime_error(std::to_string(words.third));
  };
  try {
    wrapped(throws, 3, false)({1, 2, 3});
    ADD_FAILURE() << "nothing was thrown";
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "3");
  }
  EXPECT_EQ(wrapper_ends, (std::vector{true, false}));
}

TEST(Wrapper, EndsWhenTheThreadExitsInside) {
  pthread_t thread{};
  const auto exits = +[](void* /*nothing*/) -> void* { take_note(), pthread_exit(nullptr); };
  ASSERT_EQ(pthread_create(&thread, nullptr, wrapped(exits, 0, false), nullptr), 0);
  pthread_join(thread, nullptr);
  EXPECT_EQ(wrapper_ends, std::vector{false});
}

TEST(Wrapper, LeavesNoNoteBehindIfNothingTookIt) {
  EXPECT_TRUE(wrapped(
      +[] { return hooks::opscope_direct_thread.pending.op != nullptr; }, 0, false)());
  EXPECT_EQ(hooks::opscope_direct_thread.pending.op, nullptr);
}

#endif

}  // namespace
}  // namespace opscope::tests
