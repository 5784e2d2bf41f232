#include <gtest/gtest.h>

#include <random>

#include "tests/support/made_up_ranks.hpp"

namespace opscope::tests::rank_clocks {
namespace {

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kSecond = 1000 * kMs;

struct Merged : trace::Consumer {
  void process(const trace::Process& process) override { current = &begins_ns[process.pid]; }
  void begin(const trace::Track& /*track*/, const trace::Name& /*name*/, int64_t ns,
             const trace::Details& /*details*/) override {
    current->push_back(ns);
  }

  std::map<uint32_t, std::vector<int64_t>> begins_ns;  // By pid.
  std::vector<int64_t>* current = nullptr;
  std::map<std::string, trace::FileInfo> file_infos;
  std::string warnings;
};

Merged merge(const MadeUpJob& job, const trace::Selection& selection = {}) {
  Merged merged;
  for (const trace::FileInfo& file_info : trace_of(job, selection).read(merged)) {
    merged.file_infos[file_info.path] = file_info;
    for (const std::string& warning : file_info.warnings) merged.warnings += warning + "\n";
  }
  return merged;
}

// Rank 0 has the true clock.
int64_t true_error_ns(const MadeUpJob& job, Merged& merged, const MadeUpRank& rank) {
  const int64_t zero_ns = merged.begins_ns[job[0].self.pid].at(0) - job[0].spans[0].begin_ns;
  int64_t worst_ns = 0;
  for (size_t at = 0; at < rank.spans.size(); ++at) {
    worst_ns = std::max(worst_ns, std::abs(merged.begins_ns[rank.self.pid].at(at) - zero_ns - rank.spans[at].begin_ns));
  }
  return worst_ns;
}

int64_t reported_error_ns(Merged& merged, const MadeUpRank& rank) {
  return std::stoll(merged.file_infos[rank.path()].metadata.at("clock_error_ns"));
}

// Steps of about 100 ms. Now and then a rank notes a completion 30 ms late.
MadeUpJob skewed_job(uint64_t seed, uint64_t steps, int64_t jitter_ns, int64_t bias_ns = 0) {
  std::mt19937_64 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % static_cast<uint64_t>(limit)); };
  MadeUpJob job = make_up_job(
      4, steps, [&](uint32_t, uint64_t) { return 95 * kMs + below(10 * kMs); },
      [&](uint32_t rank, uint64_t) {
        return 300'000 + rank * bias_ns + below(jitter_ns) + (below(20) == 0 ? 30 * kMs : 0);
      });
  for (size_t rank = 1; rank < job.size(); ++rank) {
    job[rank].skew_ns = below(20 * kSecond) - 10 * kSecond;
    job[rank].drift = rank % 2 == 0 ? 1e-4 : -1e-4;
  }
  return job;
}

TEST(RankClocks, SkewOfSecondsAndDriftOf100PpmLeaveLessThan200Microseconds) {
  for (uint64_t seed = 0; seed < 5; ++seed) {
    MadeUpJob job = skewed_job(seed, 300, 100'000);
    // A shared host name does not outweigh the collectives.
    for (MadeUpRank& rank : job) rank.self.host = seed % 2 == 0 ? rank.self.host : "one host";
    Merged merged = merge(job);
    for (const MadeUpRank& rank : job) EXPECT_LT(true_error_ns(job, merged, rank), 200'000) << seed;
    EXPECT_NE(merged.warnings.find("may still differ by up to"), std::string::npos);
  }
}

TEST(RankClocks, TheReportedErrorCoversTheTrueOneHoweverPoorTheCollectives) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const MadeUpJob job = skewed_job(seed, 1 + seed * seed / 50, 3 * kMs, static_cast<int64_t>(seed % 3) * kMs);
    Merged merged = merge(job);
    for (const MadeUpRank& rank : std::span(job).subspan(1)) {
      EXPECT_LE(true_error_ns(job, merged, rank), reported_error_ns(merged, rank)) << seed;
      EXPECT_LT(reported_error_ns(merged, rank), 100 * kMs);
    }
  }
}

TEST(RankClocks, RanksOfOneHostAreLeftAloneThoughSomeAlwaysCompleteLater) {
  MadeUpJob job = skewed_job(1, 50, 100'000, kMs);
  for (MadeUpRank& rank : job) std::tie(rank.self.host, rank.skew_ns, rank.drift) = std::tuple("one host", 0, 0.0);
  Merged merged = merge(job);
  for (const MadeUpRank& rank : job) EXPECT_EQ(true_error_ns(job, merged, rank), 0);
  EXPECT_EQ(merged.warnings, "");
}

TEST(RankClocks, AWorkerMovesWithItsHostAndALateStarterIsMatchedByNumber) {
  MadeUpJob job = skewed_job(2, 200, 50'000);
  job[1].spans.erase(job[1].spans.begin(), job[1].spans.begin() + 150);
  MadeUpRank worker = job[2];
  worker.self = {7, "worker", std::nullopt, 0, job[2].self.host};
  std::erase_if(worker.spans, [](const MadeUpSpan& span) { return span.collective.has_value(); });
  job.push_back(worker);
  Merged merged = merge(job);
  for (const MadeUpRank& rank : job) EXPECT_LT(true_error_ns(job, merged, rank), 200'000) << rank.self.pid;
}

TEST(RankClocks, ARankThatSharesNoGroupWithTheFirstIsAlignedThroughAnother) {
  MadeUpJob job = skewed_job(3, 200, 50'000);
  job.pop_back();
  for (MadeUpRank& rank : job) {
    for (MadeUpSpan& span : rank.spans) {
      if (!span.collective) continue;
      const uint32_t partner = span.collective->sequence.value_or(0) % 2 == 0 ? 0 : 1;
      span.collective->group = "with " + std::to_string(partner);
      if (rank.self.rank != 2 && rank.self.rank != partner) span.collective.reset();
    }
  }
  Merged merged = merge(job);
  EXPECT_LT(true_error_ns(job, merged, job[1]), 200'000);
}

TEST(RankClocks, CallsThatOnlyQueueAKernelAreNoEvidence) {
  MadeUpJob job = skewed_job(4, 20, 50'000);
  for (MadeUpRank& rank : job) {
    for (MadeUpSpan& span : rank.spans) span.name = span.collective ? "all_reduce (nccl)" : span.name;
  }
  Merged merged = merge(job);
  EXPECT_GE(true_error_ns(job, merged, job[1]), std::abs(job[1].skew_ns));
  EXPECT_NE(merged.warnings.find("ranks 1, 2 and 3, so their clocks could not be aligned"), std::string::npos);
}

TEST(RankClocks, AWindowCutsEveryRankAtTheSameTrueMoment) {
  const MadeUpJob job = skewed_job(5, 300, 50'000);
  const int64_t from_ns = job[0].spans[3 * 250 + 1].begin_ns + 50 * kMs;
  Merged merged = merge(job, {from_ns, std::nullopt, std::nullopt});
  for (const MadeUpRank& rank : job) EXPECT_EQ(merged.begins_ns[rank.self.pid].size(), 3 * 50 - 1);
}

TEST(RankClocks, TheAttemptsOfARestartedJobAreNotMixedEvenIfOneLacksARank) {
  const auto work_ns = [](uint32_t, uint64_t) { return 10 * kMs; };
  const auto lag_ns = [](uint32_t, uint64_t) { return kMs; };
  for (const bool lacks_one : {false, true}) {
    MadeUpJob job = make_up_job(3, 10, work_ns, lag_ns);
    if (lacks_one) job.erase(job.begin());
    for (MadeUpRank& again : make_up_job(3, 10, work_ns, lag_ns)) {
      again.skew_ns = 60 * kSecond;
      again.self.pid += 100;
      job.push_back(again);
    }
    const trace::Trace trace = trace_of(job);
    ASSERT_EQ(trace.attempts().size(), 2);
    EXPECT_EQ(trace.attempts()[0].size(), lacks_one ? 2 : 3);
    for (const size_t index : trace.attempts()[1]) EXPECT_GE(trace.processes()[index].pid, 200);
    Merged merged = merge(job);
    EXPECT_EQ(merged.begins_ns[201].at(0) - merged.begins_ns[101].at(0), 60 * kSecond);
  }
}

}  // namespace
}  // namespace opscope::tests::rank_clocks
