// Checks main.cpp's handling of skips, by running this program again with one test that skips.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>

namespace opscope::tests {
namespace {

constexpr const char* kSkipReasonVariable = "SKIP_WITH_REASON";

void exec_test_that_skips(const char* reason, const char* ci) {
  setenv(kSkipReasonVariable, reason, 1);
  setenv("CI", ci, 1);
  unsetenv("GTEST_TOTAL_SHARDS");
  unsetenv("GTEST_SHARD_INDEX");
  dup2(STDERR_FILENO, STDOUT_FILENO);  // EXPECT_EXIT captures stderr, so the deliberate skip stays out of the log.
  execl("/proc/self/exe", "unit_tests", "--gtest_filter=Skips.*", nullptr);
}

TEST(Skips, FailTheRunOnlyInCiAndOnlyIfUnexpected) {
  if (const char* reason = std::getenv(kSkipReasonVariable)) GTEST_SKIP() << reason;

  using testing::ExitedWithCode;
  EXPECT_EXIT(exec_test_that_skips("the moon is full", "true"), ExitedWithCode(1), "unexpected skip: the moon is full");
  EXPECT_EXIT(exec_test_that_skips("the moon is full", ""), ExitedWithCode(0), "");
  EXPECT_EXIT(exec_test_that_skips("a sanitizer has the heap", "true"), ExitedWithCode(OPSCOPE_IS_SANITIZED ? 0 : 1),
              "");
}

}  // namespace
}  // namespace opscope::tests
