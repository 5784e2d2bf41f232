#include "analysis/explain/process_stats.hpp"

#include <tuple>

#include "analysis/explain/collectors/collectives.hpp"
#include "analysis/explain/collectors/compilations.hpp"
#include "analysis/explain/collectors/kernels.hpp"
#include "analysis/explain/collectors/left_open.hpp"
#include "analysis/explain/collectors/optimizer.hpp"
#include "analysis/explain/collectors/resources.hpp"
#include "analysis/explain/collectors/samples.hpp"
#include "analysis/explain/collectors/tiny_operators.hpp"
#include "analysis/explain/collectors/waits.hpp"
#include "analysis/left_open.hpp"
#include "analysis/samples/function_table.hpp"
#include "trace/model/limit_hits.hpp"

namespace opscope::analysis {
namespace {

// Classifies each span, and gives every event to each of the collectors in turn.
template <typename... Collectors>
class CollectorSink final : public trace::Consumer {
 public:
  explicit CollectorSink(ProcessStats& stats)
      : stats_(stats), stack_(stats.labels), collectors_(Collectors(stats)...) {}

  void track(const trace::Track& track) override {
    stack_.spans().add_track(track);
    for_each([&](auto& collector) { collector.track(track); });
  }

  [[gnu::flatten]] void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                              const trace::Details& details) override {
    const NameTraits& traits = stack_.traits_of(name);
    if (!stack_.begin(track, name, traits, details)) return;
    auto& spans = stack_.spans();
    const SpanBegin event{track, name, begin_ns, details, traits, spans.top(track).data, spans.below_top(track).data};
    for_each([&](auto& collector) { collector.begin(event); });
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    const NameTraits& traits = stack_.traits_of(span.name);
    const SpanState& self = stack_.spans().end(track, span).data;
    const SpanEnd event{track, span, traits, self, stack_.spans().top(track).data, is_open_at_end(span, stats_.end_ns)};
    for_each([&](auto& collector) { collector.end(event); });
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    SpanState& span = stack_.spans().launch(track, launch).data;
    span.last_launch = launch.id;
    for_each([&](auto& collector) { collector.launch(track, launch, span); });
  }

  void gap(const trace::Track& track, const trace::Gap& gap) override {
    for_each([&](auto& collector) { collector.gap(track, gap, stack_.spans().top(track).data); });
  }

  void allocation(const trace::Track& /*track*/, const trace::Allocation& allocation) override {
    for_each([&](auto& collector) { collector.allocation(allocation); });
  }

  void counter(const trace::CounterValue& value) override {
    for_each([&](auto& collector) { collector.counter(value); });
  }

  // Totals do not tell which spans were nested in which. To count no time twice, a name counts with its self time only.
  // Data loading and opscope's own compilation spans count with their whole time, and Dynamo's spans not at all.
  void totals(const trace::Totals& totals) override {
    stats_.only_totals = true;
    const NameTraits& traits = stack_.traits_of(totals.name);
    if (traits.activity == Activity::kCompilation && !is_own_compile_span(totals.name)) return;
    const bool whole = traits.activity == Activity::kDataLoading || traits.activity == Activity::kCompilation;
    const Calls calls{totals.count, whole ? totals.total_ns : totals.self_ns, totals.max_ns};
    for_each([&](auto& collector) { collector.totals(totals, traits, calls); });
  }

  void finish() {
    for_each([](auto& collector) { collector.finish(); });
  }

 private:
  template <typename Call>
  void for_each(Call call) {
    (call(std::get<Collectors>(collectors_)), ...);
  }

  ProcessStats& stats_;
  ActivityStack stack_;
  std::tuple<Collectors...> collectors_;
};

// The list of collectors. LeftOpenCollector comes last, because its finish() corrects the results of the others.
using AllCollectors = CollectorSink<WaitCollector,          // findings/waits.cpp, and the split of time
                                    KernelCollector,        // The table of kernels
                                    TinyOperatorCollector,  // findings/tiny_operators.cpp
                                    OptimizerCollector,     // findings/slow_optimizer.cpp
                                    CompilationCollector,   // findings/compiler.cpp
                                    CollectiveCollector,    // findings/communication.cpp
                                    SampleCollector,        // job.hpp, and the findings that name functions
                                    ResourceCollector,      // findings/memory_growth.cpp
                                    LeftOpenCollector>;     // findings/in_flight.cpp

// Returns the end of the last import that comes before three quarters of the job's other time, or 0.
int64_t end_of_imports(const ProcessStats& stats) {
  const trace::SampledThread* main = stats.samples.thread_with(stats.samples.pid);
  if (main == nullptr || stats.steps.list.size() > 1) return 0;
  const Blamer blamer(stats.samples);
  const auto imports = [&](const trace::Sample& sample) { return blamer.is_inside(sample.stack, Blamer::kImport); };
  int64_t left_ns = 0;
  for (const trace::Sample& sample : main->samples) left_ns += imports(sample) ? 0 : sample.length_ns();
  left_ns /= 4;
  int64_t end_ns = 0;
  for (const trace::Sample& sample : main->samples) {
    if (imports(sample)) end_ns = sample.end_ns;
    if (!imports(sample) && (left_ns -= sample.length_ns()) < 0) break;
  }
  // A step that was found holds all of its time, whatever it imported. Only a marked step 0 holds the start-up.
  for (const trace::Step& step : stats.steps.list) {
    if (step.number > 0 || stats.steps.basis != trace::Steps::Basis::kMarks) end_ns = std::min(end_ns, step.begin_ns);
  }
  return end_ns < stats.host.end_ns ? end_ns : 0;
}

}  // namespace

ProcessStats collect_process_stats(RankStudy& ranks, size_t process, std::optional<int64_t> end_ns,
                                   trace::Samples samples, const trace::Progress& progress) {
  ProcessStats stats;
  stats.end_ns = end_ns;
  stats.samples = std::move(samples);
  AllCollectors collectors(stats);
  stats.file_info = ranks.read(process, collectors, progress, stats.steps);
  collectors.finish();
  stats.start_up_end_ns = stats.steps.start_up_end_ns != 0 ? stats.steps.start_up_end_ns : end_of_imports(stats);
  // Another profiler starts at any moment, so what comes before some repeated operators need not be the start-up.
  if (stats.steps.are_inferred() && stats.file_info.format != "opscope") stats.start_up_end_ns = 0;
  if (stats.steps.is_selection && !stats.steps.steady().empty()) {
    stats.start_up_end_ns = stats.steps.steady().front().begin_ns;
  }
  trace::count_hits(stats.file_info, trace::limit::kExplainNames, stats.labels.left_out());
  warn_of_missing_samples(stats.samples, stats.file_info);
  return stats;
}

}  // namespace opscope::analysis
