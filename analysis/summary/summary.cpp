#include "analysis/summary/summary.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "analysis/samples/function_table.hpp"
#include "analysis/summary/backward_work.hpp"
#include "analysis/summary/sorting.hpp"
#include "analysis/summary/step_table.hpp"
#include "base/histogram.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/model/sampling.hpp"

namespace opscope::analysis {
namespace {

// The figures of a row that are also added to its parent modules' rows.
struct Sums {
  uint64_t count = 0;
  uint64_t total_ns = 0;
  uint64_t backward_ns = 0;
  Cost cost;
  std::vector<uint64_t> rank_ns;  // The total time on each rank, in the order of Summarizer::ranks_.
  // Where the operators with FLOPs ran. This decides which time the FLOP rate is based on.
  bool ran_on_device = false;
  bool ran_on_unknown = false;

  void add(const Sums& other) {
    count += other.count;
    total_ns += other.total_ns;
    backward_ns += other.backward_ns;
    cost += other.cost;
    rank_ns.resize(std::max(rank_ns.size(), other.rank_ns.size()));
    for (size_t index = 0; index < other.rank_ns.size(); ++index) rank_ns[index] += other.rank_ns[index];
    ran_on_device |= other.ran_on_device;
    ran_on_unknown |= other.ran_on_unknown;
  }
};

struct Tally {
  SummaryRow row;
  Sums sums;
  uint64_t calls = 0;
  uint64_t calls_ns = 0;
  Distribution durations;
  bool has_no_direction = false;

  void add_calls(uint64_t count, uint64_t sum_ns, uint64_t min_ns, uint64_t max_ns) {
    row.min_ns = calls == 0 ? min_ns : std::min(row.min_ns, min_ns);
    row.max_ns = std::max({row.max_ns, max_ns, row.min_ns});
    calls += count;
    calls_ns += sum_ns;
  }

  // Adds everything but `sums`.
  void add_own_figures(const Tally& other) {
    if (other.calls > 0) add_calls(other.calls, other.calls_ns, other.row.min_ns, other.row.max_ns);
    durations.add_all(other.durations);
    for (const auto field :
         {&SummaryRow::self_ns, &SummaryRow::self_device_ns, &SummaryRow::self_flops, &SummaryRow::cut}) {
      row.*field += other.row.*field;
    }
  }
};

class Summarizer : public Grouping {
 public:
  using Grouping::Grouping;

  void process(const trace::Process& process) override {
    Grouping::process(process);
    rank_position_.reset();
    if (!process.rank) return;
    rank_position_ = static_cast<size_t>(std::find(ranks_.begin(), ranks_.end(), *process.rank) - ranks_.begin());
    if (rank_position_ == ranks_.size()) ranks_.push_back(*process.rank);
  }

  void end_process() override {
    Grouping::end_process();
    backward_.finish([this](size_t row, uint64_t device_ns) { tally_of(row).sums.cost.device_ns += device_ns; });
  }

  void totals(const trace::Totals& totals) override {
    if (by() != GroupBy::kOperator) return;
    Tally& tally = tally_of(row_named(totals.name));
    tally.add_calls(totals.count, totals.sum_ns, totals.min_ns, totals.max_ns);
    tally.row.cut += totals.cut;
    tally.row.self_ns += totals.self_ns;
    tally.sums.count += trace::scale_up(totals.count, totals.share);
    add_total(tally.sums, trace::scale_up(totals.total_ns, totals.share));
    for (const auto& [duration_ns, count] : totals.durations) tally.durations.add_many(duration_ns, count);
  }

  // The number of modules nested too deeply to be added to all of their parents. Valid after take_rows().
  uint64_t too_deep_modules() const { return too_deep_modules_; }

  // Returns the rows sorted by name. `types` has the class of each module, by its path.
  std::vector<SummaryRow> take_rows(bool by_class, std::map<std::string, std::string> types) {
    end_process();
    const size_t first_row = by_class ? row_count() : 0;
    if (by_class) {
      fold_classes(std::move(types));
    } else if (by() == GroupBy::kModule) {
      add_up_modules();
    }
    std::vector<SummaryRow> rows;
    rows.reserve(row_count());
    for (size_t index = first_row; index < row_count(); ++index) rows.push_back(finish(index));
    std::sort(rows.begin(), rows.end(),
              [](const auto& a, const auto& b) { return std::tie(a.name, a.category) < std::tie(b.name, b.category); });
    return rows;
  }

 private:
  // Spans of different modules or lines nest inside each other, so the total of such a row is a sum of self times.
  bool is_by_site() const { return by() == GroupBy::kModule || by() == GroupBy::kLine; }

  Tally& tally_of(size_t row) {
    if (row >= tallies_.size()) add_tallies();
    return *tallies_[row];
  }

  [[gnu::noinline]] void add_tallies() {
    while (tallies_.size() < row_count()) tallies_.push_back(std::make_unique<Tally>());
  }

  void add_total(Sums& sums, uint64_t ns) const {
    sums.total_ns += ns;
    if (!rank_position_) return;
    if (sums.rank_ns.size() <= *rank_position_) sums.rank_ns.resize(*rank_position_ + 1);
    sums.rank_ns[*rank_position_] += ns;
  }

  [[gnu::flatten]] void charge(const Charge& charge) override {
    Tally& tally = tally_of(charge.row);
    Sums& sums = tally.sums;
    const auto duration_ns = static_cast<uint64_t>(charge.span.end_ns - charge.span.begin_ns);
    tally.row.self_ns += charge.self_ns;
    tally.row.self_device_ns += charge.self_cost.device_ns;
    tally.row.self_flops += charge.self_cost.flops;
    if (by() == GroupBy::kOperator) note_backward_work(charge);
    if (charge.total_cost.flops > 0) note_device(sums, charge.span.details);
    if (is_by_site()) {
      add_total(sums, charge.self_ns);
      sums.cost += charge.self_cost;
      if (charge.backward) sums.backward_ns += charge.self_ns;
      if (!charge.outermost) return;
    } else if (charge.outermost) {
      add_total(sums, duration_ns);
      sums.cost += charge.total_cost;
    }
    ++sums.count;
    tally.add_calls(1, duration_ns, duration_ns, duration_ns);
    tally.row.cut += charge.span.cut ? 1 : 0;
    tally.durations.add(duration_ns);
  }

  void charge_later(uint32_t /*tid*/, const LaneTimes::Call& call, uint64_t self_ns) override {
    tally_of(call.row).row.self_ns += self_ns;
  }

  void note_backward_work(const Charge& charge) {
    if (charge.is_inner) return;
    const bool is_scope = charge.span.name.category == trace::Category::kScope;
    if (is_scope && charge.outermost) backward_.add_scope(charge.track.tid, charge.span, charge.row);
    if (charge.total_cost.device_ns > 0 &&
        (charge.span.name.category == trace::Category::kOperator || (charge.depth == 0 && !is_scope))) {
      backward_.add_launcher(charge.track.tid, charge.span, charge.total_cost.device_ns);
    }
  }

  [[gnu::noinline]] static void note_device(Sums& sums, const trace::Details& details) {
    const auto is_tensor = [](const trace::Value& value) { return value.kind == trace::Value::Kind::kTensor; };
    const auto tensor = std::find_if(details.inputs.begin(), details.inputs.end(), is_tensor);
    if (tensor == details.inputs.end() || tensor->device.empty()) {
      sums.ran_on_unknown = true;
    } else if (tensor->device != "cpu") {
      sums.ran_on_device = true;
    }
  }

  // Adds each module's figures to its parents. This creates the rows of containers such as ModuleList, which run no
  // operators themselves.
  void add_up_modules() {
    std::vector<Sums> own;
    for (size_t row = 0; row < row_count(); ++row) own.push_back(tally_of(row).sums);
    for (size_t row = 0; row < own.size(); ++row) {
      const std::string& path = key_of(row).name;
      for (size_t dot = 0, depth = 0; (dot = path.find('.', dot + 1)) != std::string::npos; ++depth) {
        if (depth == kMaxModuleDepth) {
          ++too_deep_modules_;
          break;
        }
        tally_of(row_for({path.substr(0, dot), "module"})).sums.add(own[row]);
      }
    }
  }

  // Adds a row for each class. Its total has each submodule once, even if modules of one class lie inside each other.
  void fold_classes(std::map<std::string, std::string> types) {
    const size_t modules = row_count();
    for (size_t row = 0; row < modules; ++row) {
      if (!note_of(row).empty()) types[key_of(row).name] = note_of(row);
    }
    std::map<size_t, std::set<std::string>> members;
    for (size_t row = 0; row < modules; ++row) {
      const std::string& path = key_of(row).name;
      const size_t own = row_for({types.try_emplace(path, path).first->second, "class"});
      tally_of(own).add_own_figures(tally_of(row));
      tally_of(own).has_no_direction = is_own_row(row);
      members[own].insert(path);
      std::set<size_t> classes{own};
      for (size_t dot = 0, depth = 0; (dot = path.find('.', dot + 1)) != std::string::npos && depth < kMaxModuleDepth;
           ++depth) {
        const auto type = types.find(path.substr(0, dot));
        if (type != types.end()) members[*classes.insert(row_for({type->second, "class"})).first].insert(type->first);
      }
      for (const size_t outer : classes) tally_of(outer).sums.add(tally_of(row).sums);
    }
    for (const auto& [row, paths] : members)
      tally_of(row).row.modules = paths.begin()->starts_with('(') ? 0 : paths.size();
  }

  std::optional<RankSpread> spread_of(std::vector<uint64_t> rank_ns) const {
    if (ranks_.size() < 2) return std::nullopt;
    rank_ns.resize(ranks_.size());
    const uint32_t slowest =
        ranks_[static_cast<size_t>(std::max_element(rank_ns.begin(), rank_ns.end()) - rank_ns.begin())];
    std::sort(rank_ns.begin(), rank_ns.end());
    return RankSpread{rank_ns.front(), rank_ns[(rank_ns.size() - 1) / 2], rank_ns.back(), slowest};
  }

  uint64_t rate_of(const Sums& sums) const {
    const bool on_device = sums.ran_on_device || (sums.ran_on_unknown && saw_device_work());
    const uint64_t ns = on_device ? sums.cost.device_ns : sums.total_ns;
    if (ns == 0) return 0;
    return static_cast<uint64_t>(std::min(static_cast<double>(sums.cost.flops) * 1e9 / static_cast<double>(ns), 1e19));
  }

  SummaryRow finish(size_t index) {
    tally_of(index);
    const std::unique_ptr<Tally> tally = std::move(tallies_[index]);
    const Sums& sums = tally->sums;
    SummaryRow row = std::move(tally->row);
    row.name = key_of(index).name;
    row.category = key_of(index).category;
    row.note = note_of(index);
    row.samples = tally->calls;
    row.count = sums.count;
    row.total_ns = sums.total_ns;
    const bool has_directions = is_by_site() && !is_own_row(index) && !tally->has_no_direction;
    row.backward_ns = has_directions ? sums.backward_ns : 0;
    row.forward_ns = has_directions ? sums.total_ns - sums.backward_ns : 0;
    row.mean_ns = (tally->calls_ns + tally->calls / 2) / std::max<uint64_t>(tally->calls, 1);
    row.p50_ns = std::clamp(tally->durations.percentile(50), row.min_ns, row.max_ns);
    row.p99_ns = std::clamp(tally->durations.percentile(99), row.min_ns, row.max_ns);
    row.device_ns = sums.cost.device_ns;
    row.flops = sums.cost.flops;
    row.bytes_moved = sums.cost.bytes_moved;
    row.flops_per_second = rate_of(sums);
    row.allocated_bytes = sums.cost.allocated_bytes;
    row.net_bytes = static_cast<int64_t>(sums.cost.allocated_bytes - sums.cost.freed_bytes);
    row.ranks = spread_of(sums.rank_ns);
    return row;
  }

  static constexpr size_t kMaxModuleDepth = 64;

  std::vector<std::unique_ptr<Tally>> tallies_;
  BackwardWork backward_;
  std::vector<uint32_t> ranks_;
  std::optional<size_t> rank_position_;
  uint64_t too_deep_modules_ = 0;
};

// If any file is sampled, every operator's row is an estimate, even a row for which that file has no sample.
void mark_estimates(std::vector<SummaryRow>& rows) {
  for (SummaryRow& row : rows) {
    row.estimated = row.category == name_of(trace::Category::kOperator);
    row.self_ns = 0;
  }
}

// A module that only calls other modules has no span, so its class comes from the trace's table of modules.
void add_missing_classes(const trace::Trace& trace, std::vector<SummaryRow>& rows) {
  const auto types = trace.module_types();
  for (SummaryRow& row : rows) {
    if (const auto type = types.find(row.name); row.note.empty() && type != types.end()) row.note = type->second;
  }
}

}  // namespace

void SummaryQuery::check() const {
  group_named(by);
  check_sort_column(sort);
}

Summary summarize(trace::Trace& trace, const SummaryQuery& query, const trace::Progress& progress) {
  query.check();
  Summary summary;
  summary.by = group_named(query.by);
  if (summary.by == GroupBy::kFunction || summary.by == GroupBy::kStep) {
    (summary.by == GroupBy::kStep ? tabulate_steps : tabulate_functions)(trace, progress, summary);
    for (const SummaryRow& row : summary.rows) summary.self_ns += row.self_ns;
    keep_largest(summary, query);
    return summary;
  }
  Summarizer summarizer(summary.by);
  summary.file_infos = trace.read(summarizer, progress);
  summary.rows =
      summarizer.take_rows(summary.by == GroupBy::kClass,
                           summary.by == GroupBy::kClass ? trace.module_types() : std::map<std::string, std::string>());
  if (summary.by == GroupBy::kModule) add_missing_classes(trace, summary.rows);
  if (summary.by == GroupBy::kOperator) summary.sample = trace::sample_of(summary.file_infos);
  if (summary.sample) mark_estimates(summary.rows);
  summary.has_device_work = summarizer.saw_device_work();
  summary.has_allocations = summarizer.saw_allocations();
  if (summary.has_allocations) summary.memory = find_memory_peaks(trace);
  trace::count_hits(summary.file_infos.front(), trace::limit::kModuleDepth, summarizer.too_deep_modules());
  summarizer.warn_if_nothing_to_group_by(summary.file_infos.front());
  for (const SummaryRow& row : summary.rows) summary.self_ns += row.is_pause() ? 0 : row.self_ns;
  keep_largest(summary, query);
  return summary;
}

}  // namespace opscope::analysis
