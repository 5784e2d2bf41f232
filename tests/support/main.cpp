// The main function of the GoogleTest programs. When the variable CI is set, a skip that is not listed here fails the
// run, so that a test cannot turn itself off unnoticed. tests/support/skips.py does the same for pytest.
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

struct ExpectedSkip {
  std::string_view reason;  // A part of the message given to GTEST_SKIP.
  bool applies;
};

constexpr ExpectedSkip kExpectedSkips[] = {
    {"a sanitizer has the heap", OPSCOPE_IS_SANITIZED},
    {"NVIDIA's headers were not found", !OPSCOPE_HAS_TRITON},
};

bool is_expected_skip(std::string_view message) {
  for (const ExpectedSkip& skip : kExpectedSkips) {
    if (skip.applies && message.find(skip.reason) != std::string_view::npos) return true;
  }
  return false;
}

class UnexpectedSkips : public testing::EmptyTestEventListener {
 public:
  bool any() const { return any_; }

 private:
  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (!part.skipped() || is_expected_skip(part.message())) return;
    any_ = true;
    std::fprintf(stderr, "%s:%d: unexpected skip: %s\nProvide what the test needs, or list the skip in %s\n",
                 part.file_name(), part.line_number(), part.message(), "tests/support/main.cpp");
  }

  bool any_ = false;
};

}  // namespace

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  UnexpectedSkips skips;
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  const char* ci = std::getenv("CI");
  if (ci != nullptr && *ci != '\0') listeners.Append(&skips);
  const int status = RUN_ALL_TESTS();
  listeners.Release(&skips);
  return skips.any() ? 1 : status;
}
