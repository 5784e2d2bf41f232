// The C functions that return an opscope_result.
#include "plugin/c_api/reading.hpp"

#include <memory>

#include "analysis/info.hpp"
#include "analysis/summary/summary.hpp"
#include "exporters/export.hpp"
#include "exporters/text/diff_text.hpp"
#include "exporters/text/explain_text.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/summary_text.hpp"
#include "exporters/text/whatif_text.hpp"
#include "importers/open.hpp"
#include "plugin/c_api/boundary.hpp"
#include "plugin/options/selection.hpp"
#include "plugin/session/doctor.hpp"

namespace opscope::plugin {
namespace {

// Owns the strings and rows that the opscope_result points to.
struct OwnedResult : opscope_result {
  OwnedResult() : opscope_result{} {}

  std::string own_text;
  std::string own_json;
  std::string own_warnings;
  std::vector<analysis::SummaryRow> own_rows;
  std::vector<opscope_row> row_views;

  void describe(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos) {
    own_warnings += warning_lines(trace, file_infos);
    const trace::FileInfo all = analysis::combine(file_infos);
    spans = all.spans;
    threads = all.threads;
    dropped = all.dropped.total();
    complete = all.complete ? 1 : 0;
  }

  // The counts of spans and threads are those of the last run.
  void compare(std::span<trace::Trace> runs, size_t runs_before, const analysis::DiffQuery& query) {
    const analysis::Diff diff = analysis::diff(runs.first(runs_before), runs.subspan(runs_before), query);
    int all_complete = 1;
    uint64_t all_dropped = 0;
    for (size_t at = 0; at < runs.size(); ++at) {
      describe(runs[at], diff.files[at]);
      complete = all_complete &= complete;
      dropped = all_dropped += dropped;
    }
    own_text = exporters::diff_text(diff);
    own_json = exporters::diff_json(diff);
  }
};

template <typename Fill>
opscope_status produce(opscope_result** out, Fill fill) {
  if (out != nullptr) *out = nullptr;
  return guarded([&] {
    auto result = std::make_unique<OwnedResult>();
    fill(*result);
    result->text = result->own_text.c_str();
    result->json = result->own_json.c_str();
    result->warnings = result->own_warnings.c_str();
    for (const analysis::SummaryRow& row : result->own_rows) {
      result->row_views.push_back({row.name.c_str(), row.name.size(), row.category.c_str(), row.count, row.cut,
                                   row.total_ns, row.self_ns, row.min_ns, row.max_ns, row.mean_ns, row.p50_ns,
                                   row.p99_ns, row.device_ns, row.samples});
    }
    result->row_count = result->row_views.size();
    if (out != nullptr) *out = result.release();
  });
}

}  // namespace

trace::Trace open_part(const char* const* inputs, const char* const* part) {
  trace::Selection selection;
  for_each_setting(part, [&](const auto& name, const auto& value) { set_part(selection, name, value); });
  return importers::open_trace(list_of(inputs), selection);
}

opscope_status produce_texts(opscope_result** out, const std::function<ResultTexts()>& make) {
  return produce(out, [&](OwnedResult& owned) {
    ResultTexts texts = make();
    owned.own_text = std::move(texts.text);
    owned.own_json = std::move(texts.json);
    owned.own_warnings = std::move(texts.warnings);
  });
}

std::string warning_lines(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos) {
  std::string lines;
  for (const std::string& warning : exporters::warnings_of(trace, file_infos)) lines += warning + "\n";
  return lines;
}

}  // namespace opscope::plugin

namespace analysis = opscope::analysis;
namespace exporters = opscope::exporters;
using opscope::plugin::open_part;
using opscope::plugin::OwnedResult;
using opscope::plugin::produce;
using opscope::plugin::text_or;
using opscope::trace::Trace;

opscope_status opscope_check(const char* const* inputs) {
  return opscope::plugin::guarded([&] { open_part(inputs, nullptr); });
}

opscope_status opscope_info(const char* const* inputs, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    Trace trace = open_part(inputs, nullptr);
    const auto file_infos = analysis::inspect(trace);
    owned.describe(trace, file_infos);
    owned.own_text = exporters::info_text(file_infos);
    owned.own_json = exporters::info_json(file_infos);
  });
}

opscope_status opscope_summary(const char* const* inputs, const char* const* part, const char* by, const char* sort,
                               size_t top, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    const analysis::SummaryQuery defaults;
    Trace trace = open_part(inputs, part);
    auto summary = analysis::summarize(trace, {text_or(by, defaults.by), text_or(sort, defaults.sort), top});
    owned.describe(trace, summary.file_infos);
    owned.own_text = exporters::summary_text(summary);
    owned.own_json = exporters::summary_json(summary);
    owned.sample = summary.sample.value_or(0);
    owned.own_rows = std::move(summary.rows);
  });
}

opscope_status opscope_explain(const char* const* inputs, const char* const* part, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    Trace trace = open_part(inputs, part);
    const auto explanation = analysis::explain(trace);
    owned.describe(trace, explanation.file_infos);
    owned.own_text = exporters::explain_text(explanation);
    owned.own_json = exporters::explain_json(explanation);
  });
}

opscope_status opscope_whatif(const char* const* inputs, const char* const* part, const char* const* speed_ups,
                              const char* const* causes, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    const analysis::WhatIfQuery query{opscope::plugin::list_of(speed_ups), opscope::plugin::list_of(causes)};
    query.check();
    Trace trace = open_part(inputs, part);
    const analysis::WhatIf prediction = analysis::what_if(trace, query);
    owned.describe(trace, prediction.file_infos);
    owned.own_text = exporters::whatif_text(prediction);
    owned.own_json = exporters::whatif_json(prediction);
  });
}

opscope_status opscope_diff(const char* const* before, const char* const* after, const char* const* part,
                            const char* by, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    std::vector<Trace> runs;
    for (const char* const* inputs : {before, after}) runs.push_back(open_part(inputs, part));
    owned.compare(runs, 1, {analysis::group_named(text_or(by, "op"))});
  });
}

opscope_status opscope_diff_runs(const char* const* before, const char* const* after, const char* const* part,
                                 const char* by, size_t top, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    std::vector<Trace> runs;
    for (const char* const* side : {before, after}) {
      for (const std::string& path : opscope::plugin::list_of(side))
        runs.push_back(open_part(std::array<const char*, 2>{path.c_str()}.data(), part));
    }
    owned.compare(runs, opscope::plugin::list_of(before).size(), {analysis::group_named(text_or(by, "op")), top});
  });
}

opscope_status opscope_export(const char* const* inputs, const char* const* part, const char* output,
                              const char* format, opscope_result** result) {
  return produce(result, [&](OwnedResult& owned) {
    const std::string path = text_or(output, "");
    const exporters::Format& chosen = exporters::choose_format(path, text_or(format, ""));
    Trace trace = open_part(inputs, part);
    owned.describe(trace, exporters::export_trace(trace, path, chosen));
  });
}

opscope_status opscope_doctor(opscope_result** result) {
  return produce(result, [](OwnedResult& owned) { owned.own_text = opscope::plugin::diagnose(false); });
}

opscope_status opscope_build_hooks(opscope_result** result) {
  return produce(result, [](OwnedResult& owned) { owned.own_text = opscope::plugin::diagnose(true); });
}

const opscope_row* opscope_result_row(const opscope_result* result, size_t index) {
  return index < result->row_count ? &static_cast<const OwnedResult*>(result)->row_views[index] : nullptr;
}

void opscope_free(opscope_result* result) { delete static_cast<OwnedResult*>(result); }
