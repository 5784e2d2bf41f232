#include "analysis/diff/run_times.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/diff/module_names.hpp"
#include "base/interval_set.hpp"
#include "trace/model/sampling.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxBlocks = 64;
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
  RunTimer(GroupBy by, size_t blocks) : Grouping(by), by_(by), waiting_ns_(blocks), covered_ns_(blocks) {
    run_.steps = run_.clock_ns = run_.total_ns = std::vector<double>(blocks);
  }

  // Without `steps`, the whole process is measured.
  trace::FileInfo read(trace::Trace& trace, size_t process, const trace::Steps* steps) {
    steps_ = steps;
    extent_ = trace::Window::nothing();
    covered_ = {};
    tracks_.clear();
    if (steps != nullptr) steady_ = steps->steady();
    trace::FileInfo file_info = trace.read_one(process, *this);
    end_process();
    covered_.close();
    may_overlap_ |= tracks_.size() > 1 && (steps == nullptr || !steps->overlap);
    if (steps == nullptr) {
      run_.steps = {1};
      run_.clock_ns[0] += static_cast<double>(run_.has_timeline ? std::max<int64_t>(extent_.to_ns - extent_.from_ns, 0)
                                                                : file_info.duration_ns);
      covered_ns_[0] += covered_.total_ns();
    }
    for (size_t at = 0; steps != nullptr && at < steady_.size(); ++at) {
      const trace::Step& step = steady_[at];
      ++run_.steps[block_at(at)];
      run_.clock_ns[block_at(at)] += static_cast<double>(step.duration_ns());
      waiting_ns_[block_at(at)] +=
          static_cast<double>(step.duration_ns()) - static_cast<double>(step.host.to_ns - step.host.from_ns);
      covered_ns_[block_at(at)] += covered_.within_ns(step.host.from_ns, step.host.to_ns);
    }
    return file_info;
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    if (span.name.category != trace::Category::kGarbageCollection) {
      extent_.cover(span.begin_ns, span.end_ns);
    }
    Grouping::end(track, span);
  }

  void totals(const trace::Totals& totals) override {
    run_.has_timeline = false;
    if (by_ != GroupBy::kOperator) return;
    Entry& entry = entry_of(row_named(totals.name));
    entry.times.blocks_ns[0] += static_cast<double>(totals.self_ns);
    entry.times.calls += totals.count;
  }

  RunTimes take() {
    for (size_t row = 0; row < entries_.size(); ++row) {
      const Entry& entry = entries_[row];
      if (entry.times.calls == 0) continue;
      const auto [merged, is_new] = run_.rows.try_emplace(shown_key_of(row), entry.times);
      merged->second.stretches_ns = is_new ? entry.stretches.means_ns() : std::vector<double>();
      for (size_t block = 0; block < run_.steps.size(); ++block) {
        merged->second.blocks_ns[block] += is_new ? 0 : entry.times.blocks_ns[block];
        run_.total_ns[block] += entry.times.blocks_ns[block];
      }
      merged->second.calls += is_new ? 0 : entry.times.calls;
    }
    run_.has_spans = std::accumulate(run_.total_ns.begin(), run_.total_ns.end(), 0.0) > 0;
    if (by_ != GroupBy::kKernel && run_.has_timeline) add_rest();
    return std::move(run_);
  }

 private:
  struct Entry {
    RowTimes times;
    Stretches stretches;
  };

  size_t block_at(size_t position) const { return position * run_.steps.size() / steady_.size(); }

  // Returns the block of the step that this thread worked for at this moment, or nothing if that is no steady step.
  std::optional<size_t> block_of(uint32_t tid, int64_t ns, const trace::Span* scope = nullptr) const {
    if (steps_ == nullptr) return 0;
    const size_t index = steps_->owner_of(tid, ns);
    if (index == trace::Steps::kNone || !steps_->list[index].is_steady()) return std::nullopt;
    const trace::Step& step = steps_->list[index];
    // A scope around many steps is no part of one. Its own time counts as time outside operators.
    if (scope != nullptr && (scope->end_ns - scope->begin_ns) / 2 > step.host.to_ns - step.host.from_ns)
      return std::nullopt;
    // So does the own time of the scope that is the step, whose work other threads may have done.
    if (scope != nullptr && steps_->are_calls && scope->begin_ns == step.host.from_ns &&
        scope->end_ns == step.host.to_ns) {
      return std::nullopt;
    }
    return block_at(static_cast<size_t>(&step - steady_.data()));
  }

  Entry& entry_of(size_t row) {
    if (row >= entries_.size()) entries_.resize(row + 1, {{std::vector<double>(run_.steps.size()), 0, {}}, {}});
    return entries_[row];
  }

  RowKey shown_key_of(size_t row) const {
    const RowKey& key = key_of(row);
    if (by_ == GroupBy::kClass) return {note_of(row).empty() ? key.name : note_of(row), "class"};
    return by_ == GroupBy::kModule ? RowKey{unwrapped_path(key.name, note_of(row)), key.category} : key;
  }

  void charge(const Charge& charge) override {
    const trace::Span& span = charge.span;
    const trace::Category category = span.name.category;
    // Step spans get no row: each has a different name, and its self time is only the time between operators.
    if (trace::names_step_span(span.name.text)) return;
    const trace::Launch* launch = span.details.launch;
    const bool groups = category == trace::Category::kScope || category == trace::Category::kPython;
    const std::optional<size_t> block = launch != nullptr
                                            ? block_of(launch->tid, launch->ns)
                                            : block_of(charge.track.tid, span.begin_ns, groups ? &span : nullptr);
    if (!block || (launch == nullptr && trace::is_device_work(category) && steps_ != nullptr &&
                   !steps_->is_unlinked({charge.track.device, charge.track.stream}))) {
      return;
    }
    Entry& entry = entry_of(charge.row);
    entry.times.blocks_ns[*block] += static_cast<double>(charge.self_ns);
    ++entry.times.calls;
    entry.stretches.add(charge.self_ns);
    if (charge.is_inner) return;
    covered_.add(span.begin_ns, span.end_ns);
    tracks_.insert(charge.track.index);
  }

  void charge_later(uint32_t tid, const LaneTimes::Call& call, uint64_t self_ns) override {
    const trace::Name name;
    const trace::Span span{name, call.time.from_ns, call.time.to_ns, false};
    if (const auto block = block_of(tid, call.time.from_ns, &span))
      entry_of(call.row).times.blocks_ns[*block] += static_cast<double>(self_ns);
  }

  // Adds the rows that make the others add up to the clock.
  void add_rest() {
    const auto add = [&](const char* name, size_t block, double ns) {
      RowTimes& row = run_.rows[{name, std::string(kRestCategory)}];
      row.blocks_ns.resize(run_.steps.size());
      row.blocks_ns[block] = ns;
      run_.total_ns[block] += ns;
    };
    for (size_t block = 0; block < run_.steps.size(); ++block) {
      const double in_rows_ns = run_.total_ns[block];
      const double on_host_ns = run_.clock_ns[block] - std::max(waiting_ns_[block], 0.0);
      const double busy_ns = std::min({in_rows_ns, on_host_ns, may_overlap_ ? covered_ns_[block] : in_rows_ns});
      add("(outside operators)", block, on_host_ns - busy_ns);
      add("(waiting for the device)", block, run_.clock_ns[block] - on_host_ns);
      add("(counted twice, as it ran at the same time as other work)", block, busy_ns - in_rows_ns);
    }
    run_.total_ns = run_.clock_ns;
  }

  const GroupBy by_;
  RunTimes run_;
  std::vector<Entry> entries_;
  std::vector<double> waiting_ns_;  // By block: how much longer the steps took by the clock than on the host.
  std::vector<double> covered_ns_;  // By block: the time in which any row's span was open.
  bool may_overlap_ = false;

  // Of the process that is being read.
  const trace::Steps* steps_ = nullptr;
  std::span<const trace::Step> steady_;
  trace::Window extent_;
  IntervalSet covered_;
  std::set<uint32_t> tracks_;
};

}  // namespace

RunTimes time_run(trace::Trace& trace, GroupBy by, const std::vector<trace::Steps>& steps,
                  const trace::Progress& progress) {
  size_t blocks = 1;
  for (const trace::Steps& own : steps) blocks = std::max(blocks, std::min(own.steady().size(), kMaxBlocks));
  const size_t processes = trace.processes().size();
  RunTimer timer(by, blocks);
  std::vector<trace::FileInfo> file_infos;
  for (size_t index = 0; index < processes; ++index) {
    file_infos.push_back(timer.read(trace, index, steps.empty() ? nullptr : &steps[index]));
    if (progress) progress(static_cast<double>(index + 1) / static_cast<double>(processes));
  }
  trace::require_self_time(file_infos, "a diff");
  timer.warn_if_nothing_to_group_by(file_infos.front());
  RunTimes run = timer.take();
  run.file_infos = std::move(file_infos);
  return run;
}

}  // namespace opscope::analysis
