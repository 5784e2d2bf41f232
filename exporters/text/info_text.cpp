#include "exporters/text/info_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/info.hpp"
#include "exporters/output/json.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/model/sampling.hpp"

namespace opscope::exporters {
namespace {

using trace::Report;

std::string describe_dropped(const trace::Dropped& dropped) {
  std::vector<std::string> parts;
  for (const auto& cause : trace::kDropCauses) {
    if (dropped.*cause.count > 0) {
      parts.push_back(fmt::format("{} because {}", count_of(dropped.*cause.count, "span"), cause.meaning));
    }
  }
  return parts.empty() ? "0" : fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_damage(const Report& report) {
  std::vector<std::string> parts;
  if (report.damaged_chunks > 0) parts.push_back(count_of(report.damaged_chunks, "chunk"));
  if (report.damaged_bytes > 0) parts.push_back(format_size(report.damaged_bytes));
  return fmt::format("{} could not be read", fmt::join(parts, " and "));
}

std::string describe_incomplete(const Report& report) {
  if (!report.why_incomplete.empty()) return report.why_incomplete;
  if (report.being_written) return "it is still being written";
  const std::string ending = "the job " + describe(report.ending);
  if (report.has_side_file && !report.has_last_records)
    return ending + "; its .live file is cut short, so the end of the run is missing";
  if (report.has_side_file) return ending + "; its last records are in the .live file";
  if (report.has_last_records) return ending + "; it holds the records up to that moment";
  if (report.ending.kind != trace::Ending::Kind::kUnknown)
    return ending + "; its .live file is gone, so the end of the run is missing";
  return "it is cut short, or the job died and its .live file is gone; the end of the run is missing";
}

std::vector<std::string> warnings_in(const std::vector<Report>& reports) {
  // A full disk hits the workers of every epoch alike, so past the first few files the losses are added up.
  constexpr size_t kMaxFilesWithLosses = 3;
  size_t files_with_losses = 0;
  trace::Dropped others;
  std::vector<std::string> warnings;
  for (const Report& report : reports) {
    for (const std::string& reason : report.unread) warnings.push_back("left out " + printable(reason));
    const std::string file = printable(report.path);
    if (!report.complete)
      warnings.push_back(fmt::format("{}: incomplete: {}", file, printable(describe_incomplete(report))));
    if (report.is_damaged()) warnings.push_back(fmt::format("{}: damaged: {}", file, describe_damage(report)));
    const bool is_added_up = report.dropped.total() > 0 && ++files_with_losses > kMaxFilesWithLosses;
    if (is_added_up) {
      for (const auto& cause : trace::kDropCauses) others.*cause.count += report.dropped.*cause.count;
    } else if (report.dropped.total() > 0) {
      warnings.push_back(fmt::format("{}: dropped {}", file, describe_dropped(report.dropped)));
    }
    for (const auto& [key, count] : report.limit_hits) {
      warnings.push_back(file + ": " + printable(trace::describe_hits(key, count, report.limit_hits_are_exact)));
    }
    for (const std::string& warning : report.warnings) {
      const std::string text = ": " + printable(warning);
      const auto says_so = [&](const std::string& earlier) { return earlier.ends_with(text); };
      if (!is_added_up || std::ranges::none_of(warnings, says_so)) warnings.push_back(file + text);
    }
  }
  if (others.total() > 0) {
    warnings.push_back(fmt::format("{} dropped {}; `opscope info` lists each",
                                   count_of(files_with_losses - kMaxFilesWithLosses, "more file"),
                                   describe_dropped(others)));
  }
  return warnings;
}

JsonObject ending_json(const trace::Ending& ending) {
  JsonObject json;
  json.add("kind", name_of(ending.kind));
  if (ending.exit_status) json.add("exit_status", *ending.exit_status);
  if (ending.signal != 0) json.add("signal", trace::signal_name(ending.signal));
  if (!ending.exception.empty()) json.add("exception", ending.exception);
  return json;
}

JsonObject report_json(const Report& report) {
  std::vector<JsonObject> in_flight;
  for (const trace::InFlight& span : report.in_flight) {
    in_flight.push_back(JsonObject()
                            .add("thread", span.tid)
                            .add("name", span.name)
                            .add("thread_name", span.thread_name)
                            .add("open_ns", span.open_ns));
  }
  JsonObject causes;
  for (const auto& cause : trace::kDropCauses) causes.add(cause.key, report.dropped.*cause.count);
  JsonObject metadata;
  for (const auto& [key, value] : report.metadata) metadata.add(key, value);
  return JsonObject()
      .add("format", report.format)
      .add("version", report.version)
      .add("spans", report.spans)
      .add("threads", report.threads)
      .add("dropped", report.dropped.total())
      .add("complete", report.complete)
      .add("ending", ending_json(report.ending))
      .add("cut", report.cut)
      .add("dropped_by_cause", causes)
      .add("overwritten", report.overwritten)
      .add("steps",
           report.steps ? JsonObject().add("first", report.steps->first).add("last", report.steps->last) : JsonObject())
      .add("damaged_chunks", report.damaged_chunks)
      .add("damaged_bytes", report.damaged_bytes)
      .add("duration_ns", report.duration_ns)
      .add("size_bytes", report.size_bytes)
      .add("metadata", metadata)
      .add("in_flight", in_flight);
}

}  // namespace

std::string in_flight_text(const std::vector<Report>& reports) {
  Table table({Align::kLeft, Align::kLeft, Align::kRight, Align::kLeft});
  for (const Report& report : reports) {
    for (const trace::InFlight& span : report.in_flight) {
      table.add_row(
          {"", fmt::format("thread {} ({})", span.tid, span.thread_name), format_duration(span.open_ns), span.name});
    }
  }
  const std::string rows = table.text();
  return rows.empty() ? rows : "In flight, outermost first:\n" + rows;
}

std::string info_text(const std::vector<Report>& reports) {
  std::string out;
  for (const Report& report : reports) {
    Table table({Align::kLeft, Align::kLeft});
    table.add_row({"file", fmt::format("{} ({})", report.path, format_size(report.size_bytes))});
    table.add_row({"format", fmt::format("{}, version {}", report.format, report.version)});
    table.add_row({"complete", report.complete ? "yes" : "no: " + describe_incomplete(report)});
    if (report.ending.kind != trace::Ending::Kind::kNone)
      table.add_row({"ending", "the job " + describe(report.ending)});
    table.add_row({"duration", format_duration(static_cast<uint64_t>(report.duration_ns))});
    table.add_row({"spans", format_count(report.spans) + (report.cut > 0 ? fmt::format(" ({} cut)", report.cut) : "")});
    if (report.sample) {
      table.add_row(
          {"sampled", fmt::format("those are every scope, and {:g}% of the operator calls", 100 * *report.sample)});
    }
    table.add_row({"threads", format_count(report.threads)});
    table.add_row({"dropped", describe_dropped(report.dropped)});
    if (report.overwritten > 0) table.add_row({"not kept", count_of(report.overwritten, "older span")});
    if (report.steps) table.add_row({"steps", fmt::format("{} to {}", report.steps->first, report.steps->last)});
    if (report.is_damaged()) table.add_row({"damage", describe_damage(report)});
    for (const auto& [key, count] : report.limit_hits) {
      table.add_row({"limit hit", trace::describe_hits(key, count, report.limit_hits_are_exact)});
    }
    table.add_row({"pid", std::to_string(report.pid)});
    for (const auto& [key, value] : report.metadata) table.add_row({key, value});
    out += (out.empty() ? "" : "\n") + table.text() + in_flight_text({report});
  }
  if (const size_t unread = analysis::combine(reports).unread.size(); unread > 0) {
    out += fmt::format("\nIncomplete: {} could not be read.\n", count_of(unread, "more input"));
  }
  return out;
}

std::string info_json(const std::vector<Report>& reports) {
  std::vector<JsonObject> files;
  files.reserve(reports.size());
  for (const Report& report : reports) {
    files.push_back(JsonObject()
                        .add("path", report.path)
                        .add("pid", report.pid)
                        .add("spans", report.spans)
                        .add("complete", report.complete)
                        .add("ending", ending_json(report.ending)));
  }
  JsonObject json = report_json(analysis::combine(reports));
  if (const auto sample = trace::sample_of(reports)) json.add("sample", *sample);
  return add_shortcomings(json, reports).add("files", files).text() + "\n";
}

std::vector<std::string> warnings_of(const trace::Trace& trace, const std::vector<Report>& reports) {
  std::vector<std::string> warnings = warnings_in(reports);
  for (const std::string& reason : trace.skipped()) warnings.push_back("left out " + printable(reason));
  return warnings;
}

JsonObject& add_shortcomings(JsonObject& json, const std::vector<Report>& reports) {
  const Report all = analysis::combine(reports);
  JsonObject hits;
  for (const auto& [key, count] : all.limit_hits) hits.add(key, count);
  return json.add("unread", all.unread).add("limit_hits", hits).add("warnings", warnings_in(reports));
}

}  // namespace opscope::exporters
