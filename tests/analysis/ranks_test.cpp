#include <gtest/gtest.h>

#include <random>

#include "analysis/explain/explain.hpp"
#include "base/interval_set.hpp"
#include "tests/support/made_up_ranks.hpp"

namespace opscope::tests::rank_findings {
namespace {

constexpr int64_t kMs = 1'000'000;

std::vector<analysis::Finding> findings_in(const MadeUpJob& job, const std::string& kind) {
  trace::Trace trace = trace_of(job);
  analysis::Explanation explanation = analysis::explain(trace);
  auto findings = std::move(explanation.findings);
  for (const std::string& note : explanation.notes) {
    if (note.find("communication") != std::string::npos) findings.push_back({"note", 0, note, "", ""});
  }
  std::erase_if(findings, [&](const auto& finding) { return finding.kind != kind; });
  return findings;
}

testing::AssertionResult says(const std::vector<analysis::Finding>& findings, const std::string& text) {
  if (findings.size() == 1 && findings[0].message.find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << findings.size()
                                     << " findings: " << (findings.empty() ? "" : findings[0].message);
}

template <typename Work>
MadeUpJob job_with(uint32_t world_size, uint64_t steps, Work work_ns) {
  return make_up_job(world_size, steps, work_ns, [](uint32_t, uint64_t) { return kMs; });
}

MadeUpJob even_job() {
  return job_with(4, 10, [](uint32_t, uint64_t) { return 10 * kMs; });
}

TEST(Stragglers, TheSlowRankIsNamedWithItsModuleAndCostWhateverItsClockSays) {
  for (const uint32_t world_size : {2U, 4U, 64U}) {
    MadeUpJob job = job_with(world_size, 20, [](uint32_t rank, uint64_t) { return (rank == 1 ? 15 : 10) * kMs; });
    job[1].skew_ns = -3000 * kMs;
    const auto findings = findings_in(job, "straggler");
    ASSERT_TRUE(says(findings, "in module blocks.7, in aten::mm"));
    EXPECT_EQ(findings[0].rank, 1);
    EXPECT_NEAR(static_cast<double>(findings[0].cost_ns), 20 * 5 * kMs, kMs);
  }
}

TEST(Stragglers, NoiseAndASlowStartNameNobody) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    std::mt19937_64 random(seed);
    const MadeUpJob job = job_with(4, 30, [&](uint32_t rank, uint64_t step) {
      return 10 * kMs + static_cast<int64_t>(random() % (10 * kMs)) + (rank == 0 && step == 1 ? 5000 * kMs : 0);
    });
    EXPECT_TRUE(findings_in(job, "straggler").empty()) << seed;
  }
}

TEST(Stragglers, EqualRanksThatABusyMachineStallsInTurnAreNotNamed) {
  const auto stalls = [](uint32_t rank, uint64_t step) { return (step % 2 == rank ? 300 : 10) * kMs; };
  EXPECT_TRUE(findings_in(job_with(2, 20, stalls), "straggler").empty());
}

TEST(Stragglers, OneLongStallAndASlowHostAreNamed) {
  const auto stalls = [](uint32_t rank, uint64_t step) { return (rank == 3 && step == 7 ? 4000 : 10) * kMs; };
  EXPECT_TRUE(says(findings_in(job_with(4, 20, stalls), "straggler"), "for rank 3,"));
  const auto slow_host = [](uint32_t rank, uint64_t) { return (rank / 4 == 2 ? 20 : 10) * kMs; };
  EXPECT_EQ(findings_in(job_with(32, 20, slow_host), "straggler").size(), 4);
}

TEST(Stragglers, AStallThatOutweighsAHabitIsNamedFirst) {
  const auto work = [](uint32_t rank, uint64_t step) { return (rank == 0 ? 10 : step == 9 ? 4015 : 15) * kMs; };
  MadeUpJob job = job_with(2, 20, work);
  for (MadeUpSpan& span : job[1].spans) {
    if (span.end_ns - span.begin_ns > 4000 * kMs) span.module = "saver";
  }
  const auto findings = findings_in(job, "straggler");
  ASSERT_TRUE(says(findings, "in module saver"));
  EXPECT_NE(findings[0].evidence.find("in module blocks.7"), std::string::npos);
}

TEST(Stragglers, OnADeviceTheKernelsTellWhoWasLateAndNotTheCalls) {
  MadeUpJob job = job_with(4, 20, [](uint32_t rank, uint64_t) { return (rank == 2 ? 15 : 10) * kMs; });
  for (MadeUpRank& rank : job) {
    for (int64_t called_ns = 0; MadeUpSpan & span : rank.spans) {
      span.kernel_ns = {span.begin_ns, span.end_ns};
      std::tie(span.begin_ns, span.end_ns) = std::pair(called_ns, called_ns + 100);
      called_ns += rank.self.rank == 0 ? 900 : 100;
      if (span.collective) span.name = "all_reduce (nccl)";
    }
  }
  EXPECT_TRUE(says(findings_in(job, "straggler"), "for rank 2"));
}

TEST(Stragglers, OneDelayCountsOnceThoughItMakesSeveralBucketsLate) {
  MadeUpJob job = make_up_job(
      4, 20, [](uint32_t rank, uint64_t) { return (rank == 1 ? 40 : 10) * kMs; },
      [](uint32_t, uint64_t) { return 20 * kMs; });
  for (MadeUpRank& rank : job) {
    for (size_t at = 2; at < 3 * 20; at += 3) {
      MadeUpSpan first = rank.spans[at];
      first.collective = all_reduce_number(2 * (at / 3) + 1, 4);
      first.end_ns -= 10 * kMs;
      rank.spans[at].collective = all_reduce_number(2 * (at / 3) + 2, 4);
      rank.spans.push_back(first);
    }
  }
  EXPECT_TRUE(says(findings_in(job, "straggler"), "waited 600 ms for rank 1"));
}

TEST(Stragglers, LatenessThatComputeHidesCostsNothing) {
  MadeUpJob job = job_with(4, 20, [](uint32_t rank, uint64_t) { return (rank == 1 ? 15 : 10) * kMs; });
  for (MadeUpRank& rank : job) {
    for (size_t at = 1; at < rank.spans.size(); at += 3) rank.spans[at].end_ns = rank.spans[at + 1].end_ns;
  }
  EXPECT_TRUE(findings_in(job, "straggler").empty());
  EXPECT_TRUE(says(findings_in(job, "note"), "waits 0 ns"));
}

TEST(Overlap, IsTheShareOfCommunicationDuringWhichOperatorsRun) {
  MadeUpJob job = even_job();
  for (MadeUpRank& rank : job) {
    for (size_t at = 1; at < rank.spans.size(); at += 3) rank.spans[at].end_ns += kMs / 4;
  }
  const auto findings = findings_in(job, "communication");
  ASSERT_TRUE(says(findings, "waits 7.50 ms"));
  EXPECT_NE(findings[0].evidence.find("compute overlaps 25%"), std::string::npos);
  EXPECT_EQ(findings[0].cost_ns, 10 * kMs * 3 / 4);
}

TEST(Overlap, ACoverKeepsItsSumWhenItMustJoinPieces) {
  IntervalSet cover;
  for (int64_t piece = 0; piece < 250'000; ++piece) cover.add(100 * piece, 100 * piece + 30);
  cover.close();
  EXPECT_EQ(cover.total_ns(), 250'000 * 30);
  EXPECT_NEAR(cover.within_ns(0, 10'000'000), 3'000'000, 100);
}

// Each rank waits for a minute in one more collective, and is then killed.
MadeUpJob stuck_job() {
  MadeUpJob job = even_job();
  for (MadeUpRank& rank : job) {
    const int64_t begin_ns = std::exchange(rank.to_ns, rank.to_ns + 60'000 * kMs);
    rank.spans.push_back({"gloo:all_reduce", begin_ns, rank.to_ns, all_reduce_number(11, 4), "", true});
    rank.file_info.complete = false;
    rank.file_info.has_last_records = true;
  }
  return job;
}

TEST(Hangs, ARankThatRanAheadIntoAnotherCollectiveIsTheMissingOne) {
  MadeUpJob job = stuck_job();
  job[2].spans.back().collective = trace::Collective{"barrier", "0", 11, 0, 4, {}};
  job[2].file_info.in_flight = {{1, "main", "shutdown", 5}};
  const auto findings = findings_in(job, "hang");
  ASSERT_TRUE(says(findings, "ranks 0, 1 and 3 entered it; rank 2 called barrier instead, and was in shutdown"));
  EXPECT_EQ(findings[0].cost_ns, 60'000 * kMs);
}

TEST(Hangs, TheWaitInACollectiveThatNeverEndsIsNotCommunication) {
  const auto findings = findings_in(stuck_job(), "communication");
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].cost_ns, 10 * kMs);
}

TEST(Hangs, NothingIsClaimedOfARankWhoseRecordingIsMissingOrBreaksOff) {
  MadeUpJob job = stuck_job();
  job.pop_back();
  job[1].spans.resize(6);
  job[1].file_info.has_last_records = false;
  EXPECT_TRUE(says(findings_in(job, "hang"),
                   "collective 11 of process group \"0\" (allreduce of 4,096 bytes): ranks 0 and 2 entered it; rank 1 "
                   "left a recording that ends too early to tell; rank 3 left no recording among the inputs"));
}

TEST(Hangs, RanksThatDieOfACollectiveNameTheOneThatLeftNoSignOfIt) {
  MadeUpJob job = even_job();
  for (MadeUpRank& rank : job) rank.file_info.metadata["failed"] = "an uncaught exception";
  EXPECT_TRUE(findings_in(job, "hang").empty());
  job.pop_back();
  EXPECT_TRUE(says(findings_in(job, "hang"), "ranks 0, 1 and 2 entered it; rank 3 left no recording among the inputs"));
  job[0].to_ns += 2 * kMs;
  job[0].spans.push_back({"aten::add", job[0].to_ns - kMs, job[0].to_ns});
  EXPECT_TRUE(findings_in(job, "hang").empty());
}

TEST(Hangs, RecordingsThatMerelyStopAtDifferentMomentsShowNone) {
  MadeUpJob job = even_job();
  job[0].spans.resize(12);
  job[1].spans.back().cut = true;
  job[2].spans.resize(6);
  job[2].file_info.complete = false;
  EXPECT_TRUE(findings_in(job, "hang").empty());
}

TEST(CollectiveLog, ALongOneKeepsTheSameSampleOnEveryRankAndAllOfItsEnd) {
  const auto kept = [](uint64_t first, uint64_t last) {
    MadeUpRank rank(0, 2, "");
    for (uint64_t number = first; number <= last; ++number)
      rank.spans.push_back({"c", 0, 1, all_reduce_number(number, 2)});
    trace::Consumer nowhere;
    trace::CollectiveWatcher watcher(nowhere, 200);
    rank.read(watcher, 0, {}, {});
    std::vector<uint64_t> numbers;
    for (const auto& call : watcher.finish().calls) numbers.push_back(call.sequence);
    return numbers;
  };
  const auto whole = kept(1, 5000);
  const auto later = kept(200, 5000);
  EXPECT_LE(whole.size(), 200 + 128);
  EXPECT_EQ(whole[whole.size() - 128], 5000 - 127);
  EXPECT_TRUE(std::includes(whole.begin(), whole.end(), later.begin(), later.end()));
}

}  // namespace
}  // namespace opscope::tests::rank_findings
