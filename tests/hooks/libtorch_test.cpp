// The public C++ interface and the hook, on the real LibTorch.
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>
#include <ATen/record_function.h>
#include <gtest/gtest.h>

#include <atomic>
#include <opscope/opscope.hpp>
#include <thread>

#include "tests/support/folder.hpp"

namespace opscope::tests {
namespace {

class LibTorch : public testing::Test {
 protected:
  Row row(const std::string& name) const {
    for (const Row& found : load(path_).summary().rows) {
      if (found.name == name) return found;
    }
    return {};
  }

  Folder folder_;
  std::string path_ = folder_ / "run.opscope";
  at::Tensor tensor_ = at::ones({4});
};

TEST_F(LibTorch, OperatorsAndScopesAreCountedOnlyWhileEnabled) {
  Options options;
  options.output = path_;
  options.paused = true;
  {
    const Profile profile(options);
    tensor_.neg();
    enable();
    {
      OPSCOPE_SCOPE("scope");
      tensor_.neg().neg();
    }
    disable();
    EXPECT_FALSE(at::hasGlobalCallbacks());
    tensor_.neg();
  }
  EXPECT_EQ(row("aten::neg").count, 2U);
  EXPECT_EQ(row("aten::neg").category, "cpu_op");
  EXPECT_EQ(row("scope").category, "user_annotation");
  EXPECT_EQ(row("scope").total_ns - row("scope").self_ns, row("aten::neg").total_ns);
}

TEST_F(LibTorch, AnOperatorThatThrowsIsPaired) {
  start(path_);
  EXPECT_THROW(tensor_.mm(tensor_), c10::Error);
  stop();
  EXPECT_EQ(row("aten::mm").count, 1U);
  EXPECT_EQ(row("aten::mm").cut, 0U);
}

TEST_F(LibTorch, ARecordFunctionThatEndsOnAnotherThreadIsPaired) {
  start(path_);
  at::RecordFunction call(at::RecordScope::FUNCTION);
  call.before("handed over");
  std::thread([&] {
    tensor_.neg();
    call.end();
  }).join();
  stop();
  EXPECT_EQ(row("handed over").cut, 0U);
  EXPECT_GT(row("handed over").total_ns, row("aten::neg").total_ns);
}

TEST_F(LibTorch, ASecondStartFailsAndLeavesTheFirstRunning) {
  const Profile first(path_);
  EXPECT_THROW(Profile(folder_ / "second.opscope"), Error);
  tensor_.neg();
  first.stop();
  EXPECT_EQ(row("aten::neg").count, 1U);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "second.opscope"));
}

TEST_F(LibTorch, AProfileNeverStopsALaterRun) {
  {
    const Profile first(path_);
    stop();
    start(path_);
  }
  EXPECT_TRUE(is_enabled());
  EXPECT_EQ(stop(), std::filesystem::canonical(path_));
  EXPECT_EQ(stop(), "");
}

TEST_F(LibTorch, ABadOptionIsAnInvalidArgument) {
  Options options;
  options.buffer = "plenty";
  EXPECT_THROW(start(options), std::invalid_argument);
}

TEST_F(LibTorch, SeveralThreadsSwitchAtOnceWhileOthersRunOperators) {
  std::atomic<bool> done{false};
  std::vector<std::jthread> workers(3);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (const at::Tensor own = at::ones({4}); !done; std::this_thread::yield()) {
        OPSCOPE_SCOPE("request");
        own.neg().add(own);
      }
    });
  }
  std::vector<std::jthread> switchers(3);
  for (std::jthread& switcher : switchers) {
    switcher = std::jthread([&] {
      for (int cycle = 0; cycle < 30; ++cycle) {
        try {
          start(Options{.output = folder_ / "", .buffer = "1MB"});
          disable();
          enable();
        } catch (const Error&) {  // Another switcher started first, or stopped this run.
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        stop();
      }
    });
  }
  switchers.clear();
  done = true;
  const Result all = load(folder_ / "").info();
  EXPECT_TRUE(all.complete);
  EXPECT_GT(all.spans, 0U);
  EXPECT_FALSE(at::hasGlobalCallbacks());
}

}  // namespace
}  // namespace opscope::tests
