// The public C++ interface and the hook, on the real LibTorch.
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>
#include <ATen/record_function.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <opscope/opscope.hpp>
#include <thread>

#include "tests/support/folder.hpp"
#include "tests/support/heap.hpp"
#include "tests/support/waiting.hpp"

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

// Without the fast path everything still works, only more slowly, so no other test would notice.
TEST_F(LibTorch, CallsTheCoreDirectly) {
  const Profile profile(path_);
  const at::StepCallbacks step = at::getStepCallbacks(at::RecordScope::FUNCTION);
  ASSERT_EQ(step.callbacks_.size(), 1U);
  Dl_info place{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(step.callbacks_[0].start_), &place), 0);
  EXPECT_NE(std::string_view(place.dli_fname).find("libopscope.so"), std::string_view::npos) << place.dli_fname;
}

// Otherwise a fall-back would run all these tests with the callback twice.
TEST_F(LibTorch, TheHookThatCtestAsksForServes) {
  start(path_);
  const char* asked = std::getenv("OPSCOPE_HOOK");
  const std::string json = load(stop()).info().json;
  EXPECT_NE(json.find(std::string(R"("hook":")") + (asked != nullptr ? asked : "direct")), std::string::npos) << json;
}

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

TEST_F(LibTorch, EachCallOfAScopeIsAStepWithItsArguments) {
  start(path_);
  for (int id = 40; id < 43; ++id) {
    OPSCOPE_SCOPE("handle", {{"id", id}, {"tenant", std::string("a\"b")}, {"share", 0.5}, {"cached", id == 41}});
    tensor_.neg();
  }
  const opscope_scope_argument from_c{"id", OPSCOPE_INTEGER, 43, 0, nullptr, 0};
  opscope_scope_end(opscope_scope_begin_with("handle", 6, &from_c, 1));
  stop();
  EXPECT_EQ(row("handle").count, 4U);
  SummaryOptions options;
  options.by = "step";
  options.part.unit = "handle";
  const std::string text = load(path_).summary(options).text;
  EXPECT_NE(text.find("id=41, tenant=a\"b, share=0.5, cached=true"), std::string::npos) << text;
  EXPECT_NE(text.find("id=43"), std::string::npos) << text;
  EXPECT_NE(diff({path_, path_}, {path_, path_}).text.find("Verdict: same"), std::string::npos);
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

// The resources that the process holds. Under a sanitizer the heap is not malloc's, and LeakSanitizer checks it.
struct Holdings {
  size_t descriptors = count_own("fd");
  size_t threads = count_own("task");
  size_t mapped_live_files = 0;
  size_t heap_bytes = heap_in_use();

  Holdings() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
      mapped_live_files += line.find(".live") != std::string::npos ? 1 : 0;
  }
};

class UnderLoad : public LibTorch {
 protected:
  UnderLoad() {
    for (std::jthread& worker : workers_) {
      worker = std::jthread([this](const std::stop_token& stop) {
        for (const at::Tensor own = at::ones({4}); !stop.stop_requested(); std::this_thread::yield()) {
          if (requests_left_.fetch_sub(1, std::memory_order_relaxed) <= 0) continue;
          OPSCOPE_SCOPE("request");
          own.neg().add(own);
        }
      });
    }
  }

  // Runs `cycle` a tenth as often to warm up, and then `count` times, after which nothing may have grown.
  static void expect_no_growth(int count, const std::function<void()>& cycle) {
    if (OPSCOPE_IS_SANITIZED && std::getenv("FULL_LOAD") == nullptr) count /= 10;  // `make test-load` runs them all.
    for (int done = 0; done < count / 10; ++done) cycle();
    const Holdings before;
    for (int done = 0; done < count; ++done) cycle();
    // A joined thread lingers in /proc, the system tracer opens files for a moment, and switches queue for the drain.
    Holdings after;
    const auto has_settled = [&] {
      after = {};
      return after.descriptors <= before.descriptors && after.threads <= before.threads &&
             after.heap_bytes <= before.heap_bytes + (256 << 10);
    };
    EXPECT_TRUE(eventually(has_settled)) << "descriptors: " << before.descriptors << " to " << after.descriptors
                                         << ", threads: " << before.threads << " to " << after.threads
                                         << ", heap bytes: " << before.heap_bytes << " to " << after.heap_bytes;
    EXPECT_EQ(after.mapped_live_files, before.mapped_live_files);
  }

  // A span that ended in the wrong place would give its parent a negative self time.
  void expect_balanced() const {
    const Result summary = load(path_).summary();
    ASSERT_TRUE(summary.complete && summary.dropped == 0 && summary.warnings.empty());
    for (const Row& found : summary.rows) ASSERT_LE(found.self_ns, found.total_ns) << found.name;
  }

  // Limits the workers to what the buffer holds, so a slow drain drops nothing. It publishes nothing.
  std::atomic<int64_t> requests_left_{0};
  std::array<std::jthread, 4> workers_;
};

TEST_F(UnderLoad, TenThousandSwitchesLeaveABalancedTraceAndNothingElse) {
  start(path_);
  expect_no_growth(10'000, [this] {
    requests_left_ = 20;
    disable();
    enable();
    std::this_thread::yield();
  });
  stop();
  expect_balanced();
  EXPECT_GT(row("aten::neg").count, 0U);
  load(path_).export_to(folder_ / "trace.json");
  std::ifstream trace(folder_ / "trace.json");
  std::map<std::string, int> events;
  for (std::string line; std::getline(trace, line);) ++events[line.substr(0, 9)];
  EXPECT_GT(events[R"({"ph":"B")"], 0);
  EXPECT_EQ(events[R"({"ph":"B")"], events[R"({"ph":"E")"]);
}

TEST_F(UnderLoad, AThousandStartsAndStopsLeaveNothingBehind) {
  const std::array<const char*, 3> modes{"trace", "flight", "stats"};
  size_t cycle = 0;
  expect_no_growth(1000, [&] {
    start(Options{.output = path_, .mode = modes[cycle++ % modes.size()], .buffer = "4MB", .hang = "1h"});
    requests_left_ = 10'000;
    step();
    std::this_thread::yield();
    stop();
    expect_balanced();
  });
}

TEST_F(LibTorch, StepsAndSnapshotsWorkFromCpp) {
  start(Options{.output = path_, .mode = "flight", .steps = "1-3"});
  for (int number = 0; number < 6; ++number, step()) tensor_.neg();
  const Trace now = load(snapshot());
  stop();
  EXPECT_EQ(now.info().spans, 3U);
  EXPECT_EQ(now.summary({.part = {.steps = "2"}}).spans, 1U);
}

}  // namespace
}  // namespace opscope::tests
