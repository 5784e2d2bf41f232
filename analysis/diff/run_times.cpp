#include "analysis/diff/run_times.hpp"

#include <algorithm>
#include <utility>

#include "trace/model/sampling.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxSampledSteps = 128;
constexpr size_t kMinSampledSteps = 6;   // Per process.
constexpr size_t kMaxCallsApart = 1024;  // Per row and step. Later calls wrap around and add to earlier ones.
constexpr size_t kMaxStretches = 32;

// Sums consecutive calls in stretches of equal length. On reaching kMaxStretches, it merges neighbours in pairs.
class Stretches {
 public:
  void add(uint64_t ns) {
    unfinished_ns_ += ns;
    if (++unfinished_calls_ < length_) return;
    sums_ns_.push_back(static_cast<double>(std::exchange(unfinished_ns_, 0)));
    unfinished_calls_ = 0;
    if (sums_ns_.size() < kMaxStretches) return;
    for (size_t at = 0; at < kMaxStretches / 2; ++at) sums_ns_[at] = sums_ns_[2 * at] + sums_ns_[2 * at + 1];
    sums_ns_.resize(kMaxStretches / 2);
    length_ *= 2;
  }

  std::vector<double> means_ns() const {
    std::vector<double> means = sums_ns_;
    for (double& ns : means) ns /= static_cast<double>(length_);
    return means;
  }

 private:
  std::vector<double> sums_ns_;
  uint64_t length_ = 1;
  uint64_t unfinished_ns_ = 0;
  uint64_t unfinished_calls_ = 0;
};

class RunTimer : public Grouping {
 public:
  using Grouping::Grouping;

  // The time before the first step mark is start-up or a partial step, so it is not sampled.
  void begin_process(std::vector<int64_t> starts_ns, size_t max_samples) {
    starts_ns_ = std::move(starts_ns);
    last_whole_ns_ = -1;
    stride_ = starts_ns_.size() / max_samples + 1;
    first_sample_ = all_ns_.size();
    all_ns_.resize(first_sample_ + (starts_ns_.size() + stride_ - 1) / stride_);
  }

  // The time after the last step mark includes the job's shutdown. It counts as a step only if a step span ends it.
  void end_process() {
    if (!starts_ns_.empty() && starts_ns_.back() > last_whole_ns_ && (starts_ns_.size() - 1) % stride_ == 0) {
      all_ns_.back() = 0;
    }
    // Each process gets a group of samples of its own: mixed with faster ranks, a slow rank's steps would look like
    // noise. A single step shows no noise, so it joins the next group.
    if (whole_steps_from(group_ends_.empty() ? 0 : group_ends_.back()) > 1) group_ends_.push_back(all_ns_.size());
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    if (!span.cut && track.kind == trace::Track::Kind::kThread && trace::names_step_span(span.name.text)) {
      last_whole_ns_ = std::max(last_whole_ns_, span.begin_ns);
    }
    Grouping::end(track, span);
  }

  void totals(const trace::Totals& totals) override {
    if (by() != GroupBy::kOperator) return;
    RowTimes& times = entry_of(row_named(totals.name)).times;
    times.total_ns += totals.self_ns;
    times.calls += totals.count;
  }

  RunTimes take() {
    RunTimes run;
    run.steps = whole_steps_from(0);
    for (size_t row = 0; row < entries_.size(); ++row) {
      Entry entry = std::move(entries_[row]);
      entry.times.stretches_ns = entry.stretches.means_ns();
      auto& calls_ns = entry.times.calls_ns;
      size_t first_call = 0;
      auto group_end = group_ends_.begin();
      for (const auto& [sample, step] : entry.samples) {
        if (all_ns_[sample] == 0) continue;
        for (; group_end != group_ends_.end() && *group_end <= sample; ++group_end) first_call = calls_ns.size();
        calls_ns.resize(std::max(calls_ns.size(), first_call + step.calls_ns.size()));
        size_t call = first_call;
        for (const float ns : step.calls_ns) calls_ns[call++].push_back(ns);
      }
      run.rows.emplace(key_of(row), std::move(entry.times));
    }
    return run;
  }

 private:
  struct InStep {
    std::vector<float> calls_ns;
    size_t calls = 0;
  };
  struct Entry {
    RowTimes times;
    Stretches stretches;
    std::map<size_t, InStep> samples;
  };

  size_t whole_steps_from(size_t sample) const {
    const auto first = all_ns_.begin() + static_cast<ptrdiff_t>(sample);
    return static_cast<size_t>(std::count_if(first, all_ns_.end(), [](uint64_t ns) { return ns > 0; }));
  }

  Entry& entry_of(size_t row) {
    if (row >= entries_.size()) entries_.resize(row + 1);
    return entries_[row];
  }

  void charge(const Charge& charge) override {
    // Step spans get no row: each has a different name, and its self time is only the time between operators.
    if (trace::names_step_span(charge.span.name.text)) return;
    Entry& entry = entry_of(charge.row);
    entry.times.total_ns += charge.self_ns;
    ++entry.times.calls;
    entry.stretches.add(charge.self_ns);

    // Device work belongs to the step that launched it.
    const trace::Launch* launch = charge.span.details.launch;
    const auto next =
        std::upper_bound(starts_ns_.begin(), starts_ns_.end(), launch != nullptr ? launch->ns : charge.span.begin_ns);
    const auto step = static_cast<size_t>(next - starts_ns_.begin()) - 1;
    if (next == starts_ns_.begin() || step % stride_ != 0) return;
    all_ns_[first_sample_ + step / stride_] += charge.self_ns;
    InStep& in_step = entry.samples[first_sample_ + step / stride_];
    if (in_step.calls < kMaxCallsApart) in_step.calls_ns.push_back(0);
    in_step.calls_ns[in_step.calls++ % kMaxCallsApart] += static_cast<float>(charge.self_ns);
  }

  std::vector<Entry> entries_;
  std::vector<uint64_t> all_ns_;  // The total self time of each sampled step. A step with 0 is left out.
  std::vector<int64_t> starts_ns_;
  int64_t last_whole_ns_ = -1;      // The begin of the last complete step span, such as ProfilerStep#7.
  std::vector<size_t> group_ends_;  // Where each group of comparable samples ends in all_ns_.
  size_t stride_ = 1;
  size_t first_sample_ = 0;
};

}  // namespace

RunTimes time_run(trace::Trace& trace, GroupBy by, const trace::Progress& progress) {
  const size_t processes = trace.processes().size();
  RunTimer timer(by);
  std::vector<trace::FileInfo> file_infos;
  for (size_t index = 0; index < processes; ++index) {
    timer.begin_process(trace.step_starts_of(index), std::max(kMaxSampledSteps / processes + 1, kMinSampledSteps));
    file_infos.push_back(trace.read_one(index, timer));
    timer.end_process();
    if (progress) progress(static_cast<double>(index + 1) / static_cast<double>(processes));
  }
  trace::require_self_time(file_infos, "a diff");
  timer.warn_if_nothing_to_group_by(file_infos.front());
  RunTimes run = timer.take();
  run.file_infos = std::move(file_infos);
  return run;
}

}  // namespace opscope::analysis
