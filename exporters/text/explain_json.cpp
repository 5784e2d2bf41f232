#include "analysis/info.hpp"
#include "exporters/text/explain_text.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/path_text.hpp"
#include "exporters/text/steps_text.hpp"

namespace opscope::exporters {
namespace {

constexpr size_t kMaxKernelsInJson = 100;
constexpr std::array<std::string_view, 4> kBasisNames{"nothing", "totals", "host", "device"};

JsonObject split_object(const analysis::TimeSplit& split) {
  JsonObject object;
  object.add("total_ns", split.total_ns());
  for (const auto& [name, part] : analysis::kSplitParts) object.add(std::string(name) + "_ns", split.*part);
  return object;
}

JsonObject breakdown_object(const analysis::Breakdown& breakdown) {
  JsonObject causes;
  for (size_t at = 0; at < breakdown.idle_ns.size(); ++at) {
    if (breakdown.idle_ns[at] > 0) causes.add(analysis::kWaitNames[at], breakdown.idle_ns[at]);
  }
  return split_object(breakdown.split)
      .add("of", kBasisNames[static_cast<size_t>(breakdown.basis)])
      .add("idle_ns_by_cause", causes);
}

JsonObject steps_object(const std::optional<analysis::StepFigures>& steps) {
  if (!steps) return JsonObject().add("count", 0);
  return JsonObject()
      .add("count", steps->count)
      .add("found_by", steps->kind.key())
      .add("name", steps->kind.name)
      .add("p50_ns", steps->typical.duration_ns())
      .add("p99_ns", steps->p99_ns)
      .add("mean", split_object(steps->mean))
      .add("typical", step_object(steps->typical))
      .add("slowest", step_object(steps->slowest));
}

JsonObject kernel_breakdown_object(const analysis::Explanation& explanation) {
  JsonObject types;
  for (size_t kinds = 1; kinds < explanation.breakdown.overlaps_ns.size(); ++kinds) {
    if (explanation.breakdown.overlaps_ns[kinds] > 0) {
      types.add(analysis::name_of_overlap(kinds), explanation.breakdown.overlaps_ns[kinds]);
    }
  }
  std::vector<JsonObject> kernels;
  for (const analysis::KernelRow& row : explanation.kernels) {
    if (kernels.size() == kMaxKernelsInJson) break;
    kernels.push_back(JsonObject()
                          .add("name", row.name)
                          .add("short_name", analysis::short_kernel_name(row.name))
                          .add("class", analysis::kKernelClassKeys[static_cast<size_t>(row.kind)])
                          .add("type", row.type())
                          .add("count", row.calls.count)
                          .add("total_ns", row.calls.total_ns)
                          .add("max_ns", row.calls.longest_ns));
  }
  std::map<analysis::KernelClass, uint64_t> class_ns;
  for (const analysis::KernelRow& row : explanation.kernels) class_ns[row.kind] += row.calls.total_ns;
  JsonObject classes;
  for (const auto& [kind, ns] : class_ns) classes.add(analysis::kKernelClassKeys[static_cast<size_t>(kind)], ns);
  return JsonObject()
      .add("ns_by_type", types)
      .add("ns_by_class", classes)
      .add("kernels", kernels)
      .add("kernels_left_out", explanation.kernels.size() - kernels.size());
}

std::vector<JsonObject> collective_objects(const analysis::Explanation& explanation) {
  std::vector<JsonObject> objects;
  for (const analysis::CollectiveRow& row : explanation.collectives) {
    objects.emplace_back()
        .add("name", row.name)
        .add("ranks", row.ranks)
        .add("count", row.totals.calls)
        .add("bytes", row.totals.bytes)
        .add("total_ns", row.totals.total_ns)
        .add("transfer_ns", row.totals.transfer_ns)
        .add("bytes_per_second", row.bandwidth());
  }
  return objects;
}

JsonObject& add_location(JsonObject& object, const analysis::CodeLocation& code) {
  return object.add("function", code.function).add("file", code.file).add("line", code.line);
}

JsonObject finding_object(const analysis::Finding& finding) {
  JsonObject object;
  object.add("kind", finding.kind).add("message", finding.message).add("cost_ns", finding.cost_ns);
  if (finding.saving_ns) {
    object.add("saving_ns", *finding.saving_ns).add("saving_assumes", finding.assumed_fix);
  } else {
    object.add("saving_ns", nullptr);
  }
  if (finding.rank) object.add("rank", *finding.rank);
  if (finding.code) add_location(object, *finding.code);
  if (finding.state != trace::ThreadState::kUnknown) object.add("state", trace::name_of(finding.state));
  std::vector<JsonObject> steps;
  for (const trace::Step& step : finding.steps) {
    steps.emplace_back()
        .add("step", step.number)
        .add("total_ns", step.duration_ns())
        .add("args", arguments_object(step));
  }
  if (!steps.empty()) object.add("steps", steps);
  std::vector<JsonObject> reasons;
  for (const analysis::CompilerNote& note : finding.reasons)
    add_location(reasons.emplace_back(), note.where).add("reason", note.reason);
  if (!reasons.empty()) object.add("reasons", reasons);
  return object.add("estimated", finding.is_estimate).add("evidence", finding.evidence).add("advice", finding.advice);
}

}  // namespace

JsonObject step_object(const analysis::TimedStep& step) {
  return split_object(step.split)
      .add("number", step.number)
      .add("device_ns", step.device_ns)
      .add("args", arguments_object(step));
}

JsonObject explanation_object(const analysis::Explanation& explanation) {
  std::vector<JsonObject> findings;
  findings.reserve(explanation.findings.size());
  for (const analysis::Finding& finding : explanation.findings) findings.push_back(finding_object(finding));
  const trace::FileInfo all = analysis::combine(explanation.file_infos);
  JsonObject json;
  if (const auto& generation = explanation.generation) {
    json.add("generation", JsonObject()
                               .add("count", generation->count)
                               .add("later_tokens", generation->later_tokens)
                               .add("first_token_ns", generation->first_token_ns)
                               .add("later_token_ns", generation->later_token_ns));
  }
  return json.add("findings", findings)
      .add("split", breakdown_object(explanation.breakdown).add("processes", explanation.processes_in_breakdown))
      .add("start_up", split_object(explanation.breakdown.start_up))
      .add("between_steps", split_object(explanation.breakdown.between_calls))
      .add("steps", steps_object(explanation.steps))
      .add("kernel_breakdown", kernel_breakdown_object(explanation))
      .add("collectives", collective_objects(explanation))
      .add("parallelism", explanation.parallelism)
      .add_json("critical_path", explanation.critical_path ? path_object(*explanation.critical_path).text() : "null")
      .add("unexplained", explanation.unexplained)
      .add("notes", explanation.notes)
      .add("dropped", all.dropped.total())
      .add("complete", all.complete);
}

std::string explain_json(const analysis::Explanation& explanation) {
  std::vector<JsonObject> processes;
  for (const analysis::ProcessFigures& one : explanation.processes) {
    JsonObject& object = processes.emplace_back();
    object.add("name", one.process.name).add("pid", one.process.pid);
    if (one.process.rank) object.add("rank", *one.process.rank);
    object.add("split", breakdown_object(one.breakdown)).add("steps", steps_object(one.steps));
  }
  JsonObject json = explanation_object(explanation);
  return add_shortcomings(json, explanation.file_infos).add("processes", processes).text() + "\n";
}

}  // namespace opscope::exporters
