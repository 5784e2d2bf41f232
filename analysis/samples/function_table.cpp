#include "analysis/samples/function_table.hpp"

#include <fmt/format.h>

#include "analysis/samples/sample_marker.hpp"
#include "analysis/wording.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::analysis {
namespace {

class MarkingSink final : public trace::Consumer {
 public:
  explicit MarkingSink(SampleMarker& marker) : marker_(marker) {}

  void track(const trace::Track& track) override { marker_.add_track(track); }
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& /*details*/) override {
    marker_.begin(track, role(name), begin_ns, Activity::kNothing);
  }
  void end(const trace::Track& track, const trace::Span& span) override {
    marker_.end(track, role(span.name), span.end_ns, Activity::kNothing);
  }

 private:
  SpanRole role(const trace::Name& name) {
    return roles_.get(name, [&] { return role_of(name); });
  }

  SampleMarker& marker_;
  trace::NameCache<SpanRole> roles_;
};

struct StackTime {
  uint64_t ns = 0;
  uint64_t in_operators_ns = 0;
  uint64_t waiting_ns = 0;
  uint64_t samples = 0;
};

std::vector<StackTime> times_by_stack(const trace::Samples& samples, const std::vector<MarkedThread>& marked) {
  const Blamer blamer(samples);
  std::vector<StackTime> times(samples.frames.size());
  for (size_t index = 0; index < marked.size(); ++index) {
    const trace::SampledThread& thread = samples.threads[index];
    const bool counts_waits = marked[index].operators_ns > 0 || thread.tid == samples.pid;
    for (size_t at = 0; at < thread.samples.size(); ++at) {
      const trace::Sample& sample = thread.samples[at];
      if (blamer.is_idle(sample) || (is_blocked(sample.state) && !counts_waits)) continue;
      const auto ns = static_cast<uint64_t>(sample.length_ns());
      const bool waits = is_blocked(sample.state) || sample.state == trace::ThreadState::kWaitingForGil;
      StackTime& time = times[sample.stack];
      time.ns += ns;
      time.in_operators_ns += marked[index].marks[at].is_in_operator(blamer, sample.stack) ? ns : 0;
      time.waiting_ns += waits ? ns : static_cast<uint64_t>(sample.core_wait_ns);
      time.samples += sample.count;
    }
  }
  return times;
}

void add_to_rows(const trace::Samples& samples, const std::vector<StackTime>& times,
                 std::map<trace::Function, SummaryRow>& rows) {
  std::vector<SummaryRow*> by_function(samples.functions.size());
  std::vector<StackId> seen;
  for (StackId stack = 1; stack < times.size(); ++stack) {
    const StackTime& time = times[stack];
    if (time.ns == 0) continue;
    for_each_function(samples, stack, seen, [&](uint32_t function) {
      if (by_function[function] == nullptr) by_function[function] = &rows[samples.functions[function]];
      SummaryRow& row = *by_function[function];
      row.total_ns += time.ns;
      row.in_operators_ns += time.in_operators_ns;
      row.waiting_ns += time.waiting_ns;
      row.samples += time.samples;
      row.estimated = row.estimated || samples.are_estimates;
    });
    SummaryRow& innermost = *by_function[samples.frames[stack].function];
    innermost.self_ns += time.ns;
    innermost.self_in_operators_ns += time.in_operators_ns;
  }
}

}  // namespace

void warn_of_missing_samples(const trace::Samples& samples, trace::FileInfo& file_info) {
  if (samples.lost_ns == 0) return;
  file_info.warnings.push_back(fmt::format("the samples of {} are missing, so the times of functions are too low",
                                           format_duration(static_cast<uint64_t>(samples.lost_ns))));
}

std::string how_to_get_stacks(const trace::FileInfo& file_info) {
  const auto& metadata = file_info.metadata;
  if (file_info.format != "opscope")
    return "read a recording that opscope made, because an export's samples are not read back, or pass with_stack=True "
           "to the real torch.profiler";
  if (const auto reason = metadata.find("no_sampled_stacks"); reason != metadata.end()) {
    return fmt::format("{}; wrap the parts of the job in opscope.scope()", shortened(reason->second, 400));
  }
  if (!metadata.contains("stack_rate")) return "record in trace or flight mode, with `stack_rate` above 0";
  return metadata.contains("python") ? "record for longer, or raise `stack_rate`"
                                     : "the program has no Python, so wrap its parts in opscope::Scope";
}

void tabulate_functions(trace::Trace& trace, const trace::Progress& progress, Summary& summary) {
  trace.require_timeline();
  const size_t processes = trace.processes().size();
  std::map<trace::Function, SummaryRow> rows;
  bool has_stacks = false;
  for (size_t process = 0; process < processes; ++process) {
    const trace::Samples samples = trace.read_samples(process);
    has_stacks |= samples.has_stacks();
    std::vector<MarkedThread> marked;
    SampleMarker marker(samples, marked);
    MarkingSink sink(marker);
    summary.file_infos.push_back(trace.read_one(process, sink, trace::part_of(progress, process, processes)));
    marker.finish();
    add_to_rows(samples, times_by_stack(samples, marked), rows);
    summary.stack_samples += samples.taken;
    summary.torn_stacks += samples.torn;
    warn_of_missing_samples(samples, summary.file_infos.back());
  }
  for (auto& [function, row] : rows) {
    row.name = function.name;
    row.category = name_of(trace::Category::kPython);
    row.note = function.class_name;
    row.file = function.file;
    row.line = function.first_line;
    summary.rows.push_back(std::move(row));
  }
  trace::FileInfo& first = summary.file_infos.front();
  if (!rows.empty()) return;
  first.warnings.push_back(has_stacks
                               ? "in this part, every sampled thread was only waiting; `opscope explain` says for what"
                               : "there are no Python stacks to group by; " + how_to_get_stacks(first));
}

}  // namespace opscope::analysis
