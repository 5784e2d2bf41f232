// opscope beside other clients of RecordFunction. ctest runs these under each hook.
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

std::atomic<int> clients_calls{0};  // Only counts, so any order would do.

class OtherClient : public testing::Test {
 protected:
  OtherClient() { clients_calls = 0; }

  static at::RecordFunctionCallback callback() {
    return at::RecordFunctionCallback([](const at::RecordFunction& /*call*/) {
      ++clients_calls;
      return std::unique_ptr<at::ObserverContext>();
    });
  }

  // Each is one operator, which calls no other.
  void run(int count) const {
    for (int done = 0; done < count; ++done) tensor_.neg_();
  }

  uint64_t recorded() const { return load(stop()).info().spans; }

  Folder folder_;
  std::string path_ = folder_ / "run.opscope";
  at::Tensor tensor_ = at::ones({4});
};

TEST_F(OtherClient, SeesEveryOperatorFromItsFirstMomentAndOpscopeSeesEachOnce) {
  start(path_);
  for (const auto add : {at::addGlobalCallback, at::addThreadLocalCallback}) {
    run(10);
    const at::CallbackHandle handle = add(callback());
    run(10);
    at::disableCallback(handle);
    run(10);
    at::reenableCallback(handle);
    run(10);
    at::removeCallback(handle);
  }
  EXPECT_EQ(recorded(), 80U);
  EXPECT_EQ(clients_calls, 40);
}

TEST_F(OtherClient, SeesNothingOfOpscopesStart) {
  const at::CallbackHandle handle = at::addGlobalCallback(callback());
  start(path_);
  run(10);
  EXPECT_EQ(recorded(), 10U);
  at::removeCallback(handle);
  EXPECT_EQ(clients_calls, 10);
}

TEST_F(OtherClient, ThatSamplesGetsItsShare) {
  start(path_);
  const at::CallbackHandle handle = at::addGlobalCallback(callback().samplingProb(0.01));
  run(20'000);
  at::removeCallback(handle);
  EXPECT_EQ(recorded(), 20'000U);
  EXPECT_NEAR(clients_calls, 200, 100);  // Seven standard deviations.
}

TEST_F(OtherClient, ThatTakesOpscopesPlaceSeesEveryOperator) {
  start(path_);
  run(10);
  at::clearGlobalCallbacks();
  const at::CallbackHandle handle = at::addGlobalCallback(callback());
  run(10);
  at::removeCallback(handle);
  EXPECT_EQ(recorded(), 10U);
  EXPECT_EQ(clients_calls, 10);
}

TEST_F(OtherClient, ThatComesAndGoesOnAnotherThreadCostsOpscopeNoOperator) {
  start(path_);
  {
    const std::jthread client([](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) at::removeCallback(at::addGlobalCallback(callback()));
    });
    run(50'000);
  }
  EXPECT_EQ(recorded(), 50'000U);
}

TEST_F(OtherClient, AThreadThatDisablesRecordFunctionIsNotRecorded) {
  start(path_);
  run(10);
  {
    const at::DisableRecordFunctionGuard unobserved;
    run(10);
  }
  run(10);
  EXPECT_EQ(recorded(), 20U);
}

}  // namespace
}  // namespace opscope::tests
