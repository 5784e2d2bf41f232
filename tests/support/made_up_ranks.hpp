// Simulated ranks of a distributed job, whose true times are known to the test.
#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "trace/trace.hpp"

namespace opscope::tests {

// Its times are true times, counted from the start of the job, and not those of the rank's clock.
struct MadeUpSpan {
  std::string name;
  int64_t begin_ns;
  int64_t end_ns;
  std::optional<trace::Collective> collective{};
  std::string module{};
  bool cut = false;
  std::optional<std::pair<int64_t, int64_t>> kernel_ns{};
};

// A simulated rank. Its collectives lie on an extra lane, and all its other spans are operators on the main thread.
struct MadeUpRank final : trace::Source {
  trace::Process self;
  int64_t from_ns = 0;
  int64_t to_ns = 0;
  int64_t skew_ns = 0;
  double drift = 0;
  std::vector<MadeUpSpan> spans;
  trace::FileInfo file_info;

  MadeUpRank(uint32_t rank, uint32_t world_size, const std::string& host)
      : self{100 + rank, "python", rank, world_size, host} {
    file_info.path = "rank " + std::to_string(rank);
    file_info.complete = true;
  }

  const std::string& path() const override { return file_info.path; }
  trace::Process process() const override { return self; }
  int64_t start_wall_ns() const override { return 1'700'000'000'000'000'000 + from_ns + skew_ns; }
  int64_t duration_ns() override { return own_ns(to_ns); }
  uint64_t run_id() const override { return 0; }
  bool is_snapshot() const override { return false; }
  bool has_timeline() const override { return true; }
  std::optional<trace::StepRange> steps() const override { return std::nullopt; }

  int64_t own_ns(int64_t true_ns) const { return std::llround(static_cast<double>(true_ns - from_ns) * (1 + drift)); }

  trace::FileInfo read(trace::Sink& sink, int64_t offset_ns, const trace::Window& /*window*/,
                       const trace::Progress& /*progress*/) override {
    const auto at = [&](int64_t true_ns) { return offset_ns + own_ns(true_ns); };
    const std::array<trace::Track, 3> tracks{
        {{0, 1, 0, "main"}, {1, 1, 1, "main"}, {2, 0, 0, "stream", trace::Track::Kind::kStream}}};
    for (const trace::Track& track : tracks) sink.track(track);
    uint64_t launches = 0;
    for (const MadeUpSpan& span : spans) {
      const trace::Name name{span.collective ? trace::Category::kScope : trace::Category::kOperator, span.name};
      const trace::Track& track = tracks[span.collective ? 1 : 0];
      const trace::Launch launch{++launches, 1, at(span.begin_ns), 0};
      trace::Details details;
      details.module = span.module;
      details.collective = span.collective ? &*span.collective : nullptr;
      sink.begin(track, name, at(span.begin_ns), details);
      if (span.kernel_ns) sink.launch(track, launch);
      sink.end(track, {name, at(span.begin_ns), at(span.end_ns), span.cut, details});
      if (!span.kernel_ns) continue;
      const trace::Name kernel{trace::Category::kKernel, span.collective ? "ncclDevKernel_AllReduce" : "gemm"};
      details = {};
      details.launch = &launch;
      sink.begin(tracks[2], kernel, at(span.kernel_ns->first), details);
      sink.end(tracks[2], {kernel, at(span.kernel_ns->first), at(span.kernel_ns->second), false, details});
    }
    return file_info;
  }
};

inline trace::Collective all_reduce_number(uint64_t sequence, uint32_t group_size, const std::string& group = "0") {
  return {"allreduce", group, sequence, 4096, group_size, {}};
}

using MadeUpJob = std::vector<MadeUpRank>;

// In each step, a rank computes for work_ns(rank, step). Its all-reduce ends lag_ns(rank, step) after the last rank has
// finished computing.
template <typename Work, typename Lag>
MadeUpJob make_up_job(uint32_t world_size, uint64_t steps, Work work_ns, Lag lag_ns) {
  MadeUpJob job;
  for (uint32_t rank = 0; rank < world_size; ++rank) job.emplace_back(rank, world_size, "host " + std::to_string(rank));
  for (uint64_t step = 1; step <= steps; ++step) {
    int64_t all_there_ns = 0;
    for (uint32_t rank = 0; rank < world_size; ++rank) {
      const int64_t now_ns = job[rank].to_ns;
      job[rank].spans.push_back({"aten::relu", now_ns, now_ns + 1000, {}, "head"});
      job[rank].spans.push_back({"aten::mm", now_ns + 1000, now_ns + work_ns(rank, step), {}, "blocks.7"});
      all_there_ns = std::max(all_there_ns, job[rank].spans.back().end_ns);
    }
    for (uint32_t rank = 0; rank < world_size; ++rank) {
      job[rank].to_ns = all_there_ns + lag_ns(rank, step);
      job[rank].spans.push_back(
          {"gloo:all_reduce", job[rank].spans.back().end_ns, job[rank].to_ns, all_reduce_number(step, world_size)});
    }
  }
  return job;
}

inline trace::Trace trace_of(const MadeUpJob& job, const trace::Selection& selection = {}) {
  std::vector<std::unique_ptr<trace::Source>> sources;
  for (const MadeUpRank& rank : job) sources.push_back(std::make_unique<MadeUpRank>(rank));
  return {std::move(sources), selection};
}

}  // namespace opscope::tests
