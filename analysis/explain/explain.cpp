#include "analysis/explain/explain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/explain/savings.hpp"
#include "analysis/wording.hpp"
#include "base/histogram.hpp"
#include "base/parallel.hpp"
#include "trace/model/sampling.hpp"
#include "trace/model/snapshot_reasons.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxStepBars = 400;

bool is_shorter_step(const TimedStep& a, const TimedStep& b) { return a.duration_ns() < b.duration_ns(); }

std::optional<StepFigures> figures_of_steps(const trace::Steps& found, const std::vector<TimedStep>& all) {
  if (all.empty()) return std::nullopt;
  const std::span<const TimedStep> steps = steady_steps(all);
  StepFigures figures;
  figures.kind = StepKind(found);
  figures.count = steps.size();
  Distribution lengths;
  for (const TimedStep& step : steps) lengths.add(step.duration_ns());
  figures.p99_ns = lengths.percentile(99);
  figures.typical = typical_step(steps);
  figures.slowest = *std::max_element(steps.begin(), steps.end(), is_shorter_step);
  for (const auto& [name, part] : kSplitParts) {
    for (const TimedStep& step : steps) figures.mean.*part += step.split.*part;
    figures.mean.*part /= steps.size();
  }
  figures.steps_per_bar = (all.size() + kMaxStepBars - 1) / kMaxStepBars;
  for (size_t at = 0; at < all.size(); at += figures.steps_per_bar) {
    const auto run = std::span(all).subspan(at, std::min(figures.steps_per_bar, all.size() - at));
    figures.bars.push_back(*std::max_element(run.begin(), run.end(), is_shorter_step));
  }
  return figures;
}

std::optional<GenerationFigures> figures_of_generations(const std::vector<trace::Generation>& generations) {
  if (generations.empty()) return std::nullopt;
  GenerationFigures figures{generations.size()};
  Distribution first_tokens;
  Distribution later_tokens;
  for (const trace::Generation& one : generations) {
    first_tokens.add(one.first_token_ns);
    if (one.later_tokens > 0) later_tokens.add(one.later_tokens_ns / one.later_tokens);
    figures.later_tokens += one.later_tokens;
  }
  figures.first_token_ns = first_tokens.percentile(50);
  figures.later_token_ns = later_tokens.percentile(50);
  return figures;
}

Breakdown breakdown_of(const ProcessStats& stats, const TimeUse& use) {
  using Basis = Breakdown::Basis;
  if (use.split.total_ns() == use.split.idle_ns && !use.of_device && use.steps.empty()) return {};
  const Basis basis = use.of_device ? Basis::kDevice : (stats.only_totals ? Basis::kTotals : Basis::kHost);
  return {basis, use.split, use.start_up, use.between_calls, use.idle_ns, use.overlaps_ns};
}

std::vector<Finding> findings_of(trace::Trace& trace, size_t process, const Job& job) {
  std::vector<Finding> findings;
  find_stalls(job.use, findings);
  find_device_gaps(job.stats, job.use, findings);
  find_host_communication(job.stats, job.use, findings);
  find_tiny_operators(job.stats, job.use, findings);
  find_slow_optimizer(job.stats, job.use, findings);
  const CompilerNotes compiler = compiler_notes_of(job.stats, job.use, trace.start_wall_ns());
  find_recompilation(job.stats, job.use, compiler, findings);
  find_recompile_limit(compiler, findings);
  find_eager_fallback(compiler, findings);
  find_graph_breaks(compiler, findings);
  find_in_flight(job.stats, findings);
  find_gil_contention(job, findings);
  find_core_contention(job, findings);
  find_debug_settings(job, findings);
  find_memory_growth(trace, process, job, findings);
  const std::optional<uint64_t> slowed_to_ns = find_slowdown(trace, process, job, findings);
  const std::vector<StepSide> explained = find_outlier_steps(trace, process, job, slowed_to_ns, findings);
  find_slow_functions(trace, process, job, explained, findings);
  name_sources(trace, process, job, findings);
  find_last_moments(trace, process, job, findings);
  return findings;
}

// A hang has no saving, and ranks by the time that it has lasted. Other findings without a saving come last.
void sort_findings(Explanation& explanation) {
  const uint64_t steps = explanation.critical_path ? explanation.critical_path->steps : 0;
  const bool has_savings =
      std::ranges::any_of(explanation.findings, [](const Finding& one) { return one.saving_ns.has_value(); });
  std::ranges::stable_sort(explanation.findings, std::greater(), [&](const Finding& one) {
    const bool is_stuck = one.is_stuck();
    return std::tuple(one.comes_first,
                      one.saving_ns ? *one.saving_ns * steps : (is_stuck && has_savings ? one.cost_ns : 0),
                      one.saving_ns.has_value(), one.cost_ns);
  });
}

class Explainer {
 public:
  Explainer(trace::Trace& trace, const trace::Progress& progress)
      : trace_(trace), progress_(progress), findings_(trace.processes().size()), done_(findings_.size()) {
    result_.processes.resize(findings_.size());
    result_.file_infos.resize(findings_.size());
    silent_hangs_.resize(findings_.size());
    remarks_.resize(findings_.size());
    communication_.resize(findings_.size());
    steps_.resize(findings_.size());
  }

  Explanation run() {
    in_parallel(findings_.size(), [this](size_t process) { examine(process); });
    mark_helpers();
    add_up_breakdowns();
    merge_findings();
    add_findings_of_ranks();
    add_communication();
    add_hang_outside_spans();
    for (const auto& [key, calls] : kernels_)
      result_.kernels.push_back({key.first, key.second, calls, traits_of_kernel(key.first, key.second).kind});
    std::stable_sort(result_.kernels.begin(), result_.kernels.end(),
                     [](const KernelRow& a, const KernelRow& b) { return a.calls.total_ns > b.calls.total_ns; });
    add_savings(trace_, std::move(steps_), trace::part_of(progress_, 1, 2), result_);
    sort_findings(result_);
    add_remarks();
    add_notes();
    return std::move(result_);
  }

 private:
  // Reads one process and stores its figures and findings. Several threads run this at once, for different processes.
  void examine(size_t process) {
    ProcessStats stats = collect_process_stats(ranks_, process, trace_.end_of(process), trace_.read_samples(process),
                                               [&](double done) { report_progress(process, done); });
    std::vector<JobMoment> moments = moments_of(stats);
    std::vector<Probe*> probes(moments.size());
    std::ranges::transform(moments, probes.begin(), [](JobMoment& moment) { return &moment.probe; });
    const TimeUse use = time_use_of(stats, probes);
    const Job job(stats, use, std::move(moments));
    findings_[process] = findings_of(trace_, process, job);
    remarks_[process] = remarks_on(job, findings_[process]);
    result_.processes[process] = {trace_.processes()[process],
                                  use.extent,
                                  use.split_extent,
                                  breakdown_of(stats, use),
                                  figures_of_steps(stats.steps, use.steps),
                                  figures_of_generations(stats.steps.generations)};
    communication_[process] = {process_title(trace_.processes()[process]),
                               use.of_device,
                               use.ledger.total_ns,
                               use.ledger.in_collectives_ns,
                               use.ledger.exposed_ns,
                               stats.collectives,
                               stats.steps.list.size()};
    if (stats.end_ns && is_snapshot_for(stats.file_info, trace::kHangReason)) {
      remarks_[process].notes.clear();  // They would take the hang for the time after the last step.
      add_last_moments(trace_, process, job,
                       silent_hangs_[process].emplace(hang_outside_spans(quiet_ns_of(stats).value_or(0))));
    }
    result_.file_infos[process] = std::move(stats.file_info);
    if (!stats.only_totals) steps_[process] = std::move(stats.steps);
    const std::lock_guard lock(mutex_);
    for (const auto& [key, calls] : stats.kernels) {
      const bool fits = kernels_.size() < kMaxNames || kernels_.contains(key);
      kernels_[fits ? key : std::pair(std::string(kOtherNames), key.second)].add(calls);
    }
  }

  void report_progress(size_t process, double done) {
    if (!progress_) return;
    const std::lock_guard lock(mutex_);
    all_done_ += done - std::exchange(done_[process], done);
    progress_(all_done_ / static_cast<double>(2 * done_.size()));  // The replay is the other half.
  }

  bool is_loader(size_t process) const {
    const auto& metadata = result_.file_infos[process].metadata;
    const auto role = metadata.find("role");
    return role != metadata.end() && role->second == trace::kLoaderRole;
  }

  // Sets ProcessFigures::is_helper.
  void mark_helpers() {
    auto& processes = result_.processes;
    size_t loaders = 0;
    for (size_t at = 0; at < processes.size(); ++at) loaders += is_loader(at) ? 1 : 0;
    for (size_t at = 0; at < processes.size(); ++at)
      processes[at].is_helper = is_loader(at) && loaders < processes.size();
    if (std::none_of(processes.begin(), processes.end(), [](const auto& one) { return one.steps.has_value(); })) return;
    for (ProcessFigures& one : processes) one.is_helper = !one.steps && one.breakdown.basis < Breakdown::Basis::kDevice;
  }

  void add_up_breakdowns() {
    Breakdown& all = result_.breakdown;
    for (const ProcessFigures& one : result_.processes) {
      if (!one.is_helper) all.basis = std::max(all.basis, one.breakdown.basis);
    }
    for (const ProcessFigures& one : result_.processes) {
      if (one.is_helper || one.breakdown.basis != all.basis) continue;
      ++result_.processes_in_breakdown;
      for (const auto split : {&Breakdown::split, &Breakdown::start_up, &Breakdown::between_calls}) {
        for (const auto& [name, part] : kSplitParts) all.*split.*part += one.breakdown.*split.*part;
      }
      if (one.generation &&
          one.generation->later_tokens > result_.generation.value_or(GenerationFigures{}).later_tokens) {
        result_.generation = one.generation;
      }
      for (size_t at = 0; at < all.idle_ns.size(); ++at) all.idle_ns[at] += one.breakdown.idle_ns[at];
      for (size_t at = 0; at < all.overlaps_ns.size(); ++at) all.overlaps_ns[at] += one.breakdown.overlaps_ns[at];
      if (one.steps && (!result_.steps || is_shorter_step(result_.steps->slowest, one.steps->slowest))) {
        result_.steps = one.steps;
        result_.process_of_steps = static_cast<size_t>(&one - result_.processes.data());
      }
    }
  }

  // Workers die with their parent, so a worker's death outside any span counts for less than the parent's.
  std::tuple<bool, bool, uint64_t> weight_of(const Finding& finding, size_t process) const {
    return {finding.is_hang, !finding.comes_first || !result_.processes[process].is_helper, finding.cost_ns};
  }

  // Keeps one finding of each kind: a hang if there is one, or else the most costly. Costs are not added up, because
  // processes run at the same time.
  void merge_findings() {
    struct Worst {
      Finding* finding = nullptr;
      size_t process = 0;
      size_t processes = 0;
    };
    std::map<std::string, Worst> by_kind;
    for (size_t process = 0; process < findings_.size(); ++process) {
      for (Finding& finding : findings_[process]) {
        if (result_.processes[process].is_helper && finding.kind != "in_flight") continue;
        // One process may have several slow functions, debug settings and causes of slow requests.
        const bool may_repeat = finding.kind == "slow_function" || finding.kind == "debug_setting";
        std::string key =
            finding.kind + (may_repeat ? finding.message.substr(0, finding.message.find_first_of(":,")) : "");
        const auto& steps = result_.processes[process].steps;
        if (!finding.steps.empty() && steps && steps->kind.are_calls) key += finding.message;
        Worst& worst = by_kind[key];
        ++worst.processes;
        if (worst.finding == nullptr || weight_of(finding, process) > weight_of(*worst.finding, worst.process)) {
          worst = {&finding, process, worst.processes};
        }
      }
    }
    for (const auto& [kind, worst] : by_kind) {
      Finding& finding = result_.findings.emplace_back(std::move(*worst.finding));
      if (findings_.size() == 1) continue;
      // The table is a sum over the processes, so its shares differ from this one's.
      if (result_.processes_in_breakdown > 1 && finding.kind != "in_flight") {
        finding.message += fmt::format(" (on {})", process_title(trace_.processes()[worst.process]));
      }
      finding.evidence +=
          fmt::format(" Found in {} of {} processes; the figures above are for {}.", format_count(worst.processes),
                      format_count(findings_.size()), process_title(trace_.processes()[worst.process]));
    }
  }

  // Reports a hang with no open span, unless another finding already says where the job hung. The workers of a hung
  // process go quiet too, and are not the cause.
  void add_hang_outside_spans() {
    auto& findings = result_.findings;
    if (std::any_of(findings.begin(), findings.end(), [](auto& one) { return one.is_stuck(); })) return;
    for (std::optional<Finding>& hang : silent_hangs_) {
      if (hang) return findings.push_back(std::move(*hang));
    }
  }

  // A straggler's finding names the function that makes it late, so that function needs no finding of its own.
  void add_findings_of_ranks() {
    for (Finding& finding : ranks_.findings()) {
      std::erase_if(result_.findings,
                    [&](const Finding& one) { return one.kind == "slow_function" && finding.is_about(*one.code); });
      result_.findings.push_back(std::move(finding));
    }
  }

  // Uses the processes of the breakdown, so that the two give the same share.
  void add_communication() {
    std::vector<CommunicationFigures> ranks;
    for (size_t process = 0; process < communication_.size(); ++process) {
      const ProcessFigures& one = result_.processes[process];
      if (!one.is_helper && one.breakdown.basis == result_.breakdown.basis) ranks.push_back(communication_[process]);
    }
    uint64_t straggler_ns = 0;
    for (const Finding& one : result_.findings)
      straggler_ns = std::max(straggler_ns, one.kind == "straggler" ? one.cost_ns : 0);
    result_.parallelism = parallelism_of(ranks);
    std::optional<Finding> finding = describe_communication(ranks, straggler_ns);
    if (finding && is_costly_communication(*finding, ranks)) {
      result_.findings.push_back(std::move(*finding));
    } else if (finding) {
      result_.notes.push_back(finding->message + ".");
    }
  }

  // Like the findings, the remarks of one process stand for all.
  void add_remarks() {
    for (size_t process = 0; process < remarks_.size(); ++process) {
      if (result_.processes[process].is_helper) continue;
      const std::string whose =
          remarks_.size() > 1 ? fmt::format("In {}: ", process_title(trace_.processes()[process])) : "";
      for (const std::string& text : remarks_[process].unexplained) result_.unexplained.push_back(whose + text);
      for (const std::string& text : remarks_[process].notes) result_.notes.push_back(whose + text);
      if (!remarks_[process].unexplained.empty() || !remarks_[process].notes.empty()) return;
    }
  }

  void add_notes() {
    using Basis = Breakdown::Basis;
    const Basis basis = result_.breakdown.basis;
    if (trace::sample_of(result_.file_infos)) {
      result_.notes.emplace_back(
          "A sampled recording has no self time, so its time cannot be split. Only data loading and compilation were "
          "checked. For the other findings, record without `sample`.");
      if (basis == Basis::kNothing) return;
    }
    if (basis == Basis::kNothing)
      result_.notes.emplace_back("The trace has no operators, so its time cannot be split.");
    if (basis == Basis::kTotals) {
      result_.notes.emplace_back(
          "Stats mode keeps no timeline. To find idle gaps and outlier steps, record in trace or flight mode.");
    } else if (!result_.steps) {
      result_.notes.emplace_back(
          "The trace has no whole step, and nothing in it repeats like one. To find outlier steps, call opscope.step() "
          "in the job, or pass --unit SCOPE.");
    }
  }

  trace::Trace& trace_;
  RankStudy ranks_{trace_};
  const trace::Progress& progress_;
  std::vector<std::vector<Finding>> findings_;        // Indexed by process.
  std::vector<std::optional<Finding>> silent_hangs_;  // For each snapshot of a hang, the finding if no span is open.
  std::vector<Remarks> remarks_;
  std::vector<CommunicationFigures> communication_;
  std::vector<trace::Steps> steps_;
  Explanation result_;

  std::mutex mutex_;  // Guards the members below, and the calls of progress_.
  decltype(ProcessStats::kernels) kernels_;
  std::vector<double> done_;
  double all_done_ = 0;
};

}  // namespace

std::string name_of_overlap(size_t kinds) {
  std::string name;
  for (size_t kind = 0; kinds >> kind != 0; ++kind) {
    if ((kinds >> kind & 1) != 0) name.append(name.empty() ? "" : "+").append(kSplitParts[kind].first);
  }
  return name;
}

BusyTime split_time(trace::Trace& trace, size_t process) {
  RankStudy ranks(trace);
  ProcessStats stats = collect_process_stats(ranks, process, std::nullopt, {}, {});
  stats.host.cover(0, trace::Window::kNoEnd / 4);  // A garbage collection may lie before or after all other spans.
  const TimeUse use = time_use_of(stats);
  const Breakdown parts = breakdown_of(stats, use);
  BusyTime busy{{}, use.all_stalls_ns};
  for (const auto part : BusyTime::kParts)
    busy.split.*part = parts.split.*part + parts.start_up.*part + parts.between_calls.*part;
  return busy;
}

Explanation explain(trace::Trace& trace, const trace::Progress& progress) { return Explainer(trace, progress).run(); }

}  // namespace opscope::analysis
