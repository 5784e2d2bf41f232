#include "exporters/text/info_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/info.hpp"
#include "exporters/output/json.hpp"
#include "exporters/text/last_stacks.hpp"
#include "exporters/text/table.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/model/sampling.hpp"

namespace opscope::exporters {
namespace {

using trace::FileInfo;

std::string describe_dropped(const trace::Dropped& dropped) {
  std::vector<std::string> parts;
  for (const auto& cause : trace::kDropCauses) {
    if (dropped.*cause.count > 0) {
      parts.push_back(fmt::format("{} because {}", count_of(dropped.*cause.count, "span"), cause.meaning));
    }
  }
  return parts.empty() ? "0" : fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_damage(const FileInfo& file_info) {
  std::vector<std::string> parts;
  if (file_info.damaged_chunks > 0) parts.push_back(count_of(file_info.damaged_chunks, "chunk"));
  if (file_info.damaged_bytes > 0) parts.push_back(format_size(file_info.damaged_bytes));
  return fmt::format("{} could not be read", fmt::join(parts, " and "));
}

std::string describe_incomplete(const FileInfo& file_info) {
  if (!file_info.why_incomplete.empty()) return file_info.why_incomplete;
  if (file_info.being_written) return "the file is still being written";
  const std::string ending = "the job " + describe(file_info.ending);
  if (file_info.has_live_file && !file_info.has_last_records)
    return ending + "; the .live file is cut short, so the end of the run is missing";
  if (file_info.has_live_file) return ending + "; the last records are in the .live file";
  if (file_info.has_last_records) return ending + "; the recording holds everything up to that moment";
  if (file_info.ending.kind != trace::Ending::Kind::kUnknown)
    return ending + "; the .live file is gone, so the end of the run is missing";
  return "the file is cut short, or the job died and its .live file is gone; the end of the run is missing";
}

std::vector<std::string> warnings_in(const std::vector<FileInfo>& file_infos) {
  // On a full disk, every DataLoader worker of every epoch drops spans. So only the first few such files get a warning
  // of their own, and the losses of the others are added up.
  constexpr size_t kMaxFilesWithLosses = 3;
  size_t files_with_losses = 0;
  trace::Dropped others;
  std::vector<std::string> warnings;
  for (const FileInfo& file_info : file_infos) {
    for (const std::string& reason : file_info.unread) warnings.push_back("left out " + printable(reason));
    const std::string file = printable(file_info.path);
    if (!file_info.complete)
      warnings.push_back(fmt::format("{}: incomplete: {}", file, printable(describe_incomplete(file_info))));
    if (file_info.is_damaged()) warnings.push_back(fmt::format("{}: damaged: {}", file, describe_damage(file_info)));
    const bool is_added_up = file_info.dropped.total() > 0 && ++files_with_losses > kMaxFilesWithLosses;
    if (is_added_up) {
      for (const auto& cause : trace::kDropCauses) others.*cause.count += file_info.dropped.*cause.count;
    } else if (file_info.dropped.total() > 0) {
      warnings.push_back(fmt::format("{}: dropped {}", file, describe_dropped(file_info.dropped)));
    }
    for (const auto& [key, count] : file_info.limit_hits) {
      warnings.push_back(file + ": " + printable(trace::describe_hits(key, count, file_info.limit_hits_are_exact)));
    }
    for (const std::string& warning : file_info.warnings) {
      const std::string text = ": " + printable(warning);
      const auto says_so = [&](const std::string& earlier) { return earlier.ends_with(text); };
      if (!is_added_up || std::ranges::none_of(warnings, says_so)) warnings.push_back(file + text);
    }
  }
  if (others.total() > 0) {
    warnings.push_back(fmt::format("{} dropped {}; `opscope info` lists each file",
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

JsonObject file_info_json(const FileInfo& file_info) {
  std::vector<JsonObject> in_flight;
  for (const trace::InFlight& span : file_info.in_flight) {
    in_flight.push_back(JsonObject()
                            .add("thread", span.tid)
                            .add("name", span.name)
                            .add("thread_name", span.thread_name)
                            .add("open_ns", span.open_ns));
  }
  JsonObject causes;
  for (const auto& cause : trace::kDropCauses) causes.add(cause.key, file_info.dropped.*cause.count);
  JsonObject metadata;
  for (const auto& [key, value] : file_info.metadata) metadata.add(key, value);
  return JsonObject()
      .add("format", file_info.format)
      .add("version", file_info.version)
      .add("spans", file_info.spans)
      .add("threads", file_info.threads)
      .add("dropped", file_info.dropped.total())
      .add("complete", file_info.complete)
      .add("ending", ending_json(file_info.ending))
      .add("cut", file_info.cut)
      .add("dropped_by_cause", causes)
      .add("overwritten", file_info.overwritten)
      .add("steps", file_info.steps
                        ? JsonObject().add("first", file_info.steps->first).add("last", file_info.steps->last)
                        : JsonObject())
      .add("damaged_chunks", file_info.damaged_chunks)
      .add("damaged_bytes", file_info.damaged_bytes)
      .add("duration_ns", file_info.duration_ns)
      .add("size_bytes", file_info.size_bytes)
      .add("metadata", metadata)
      .add("in_flight", in_flight);
}

}  // namespace

std::string in_flight_text(const std::vector<FileInfo>& file_infos) {
  Table table({Align::kLeft, Align::kLeft, Align::kRight, Align::kLeft});
  for (const FileInfo& file_info : file_infos) {
    for (const trace::InFlight& span : file_info.in_flight) {
      table.add_row(
          {"", fmt::format("thread {} ({})", span.tid, span.thread_name), format_duration(span.open_ns), span.name});
    }
  }
  const std::string rows = table.text();
  return rows.empty() ? rows : "In flight (spans still open, outermost first, and for how long):\n" + rows;
}

std::string info_text(const std::vector<FileInfo>& file_infos) {
  std::string out;
  for (const FileInfo& file_info : file_infos) {
    Table table({Align::kLeft, Align::kLeft});
    table.add_row({"file", fmt::format("{} ({})", file_info.path, format_size(file_info.size_bytes))});
    table.add_row({"format", fmt::format("{}, version {}", file_info.format, file_info.version)});
    table.add_row({"complete", file_info.complete ? "yes" : "no: " + describe_incomplete(file_info)});
    if (file_info.ending.kind != trace::Ending::Kind::kNone)
      table.add_row({"ending", "the job " + describe(file_info.ending)});
    if (const std::string memory = analysis::describe_last_memory(file_info); file_info.last_samples && !memory.empty())
      table.add_row({"last memory", memory});
    table.add_row({"duration", format_duration(static_cast<uint64_t>(file_info.duration_ns))});
    table.add_row({"spans", format_count(file_info.spans) +
                                (file_info.cut > 0 ? fmt::format(" ({} cut short)", file_info.cut) : "")});
    if (file_info.sample) {
      table.add_row({"sampled", fmt::format("the recording holds every scope, and {:g}% of the operator calls",
                                            100 * *file_info.sample)});
    }
    table.add_row({"threads", format_count(file_info.threads)});
    table.add_row({"dropped", describe_dropped(file_info.dropped)});
    if (file_info.overwritten > 0) table.add_row({"not kept", count_of(file_info.overwritten, "older span")});
    if (file_info.steps)
      table.add_row({"steps", fmt::format("{} to {}", file_info.steps->first, file_info.steps->last)});
    if (file_info.is_damaged()) table.add_row({"damage", describe_damage(file_info)});
    for (const auto& [key, count] : file_info.limit_hits) {
      table.add_row({"limit hit", trace::describe_hits(key, count, file_info.limit_hits_are_exact)});
    }
    table.add_row({"pid", std::to_string(file_info.pid)});
    for (const auto& [key, value] : file_info.metadata) {
      // The stack is shown with the last stacks, and the tensors' addresses mean nothing to a reader.
      if (key != "exception_stack" && !key.starts_with("tensors.")) table.add_row({key, value});
    }
    out += (out.empty() ? "" : "\n") + table.text() + in_flight_text({file_info}) + last_stacks_text(file_info);
  }
  if (const size_t unread = analysis::combine(file_infos).unread.size(); unread > 0) {
    out += fmt::format("\nIncomplete: {} could not be read.\n", count_of(unread, "more input"));
  }
  return out;
}

std::string info_json(const std::vector<FileInfo>& file_infos) {
  std::vector<JsonObject> files;
  files.reserve(file_infos.size());
  for (const FileInfo& file_info : file_infos) {
    files.push_back(JsonObject()
                        .add("path", file_info.path)
                        .add("pid", file_info.pid)
                        .add("spans", file_info.spans)
                        .add("complete", file_info.complete)
                        .add("last_resident_bytes", file_info.last_resident_bytes)
                        .add("ending", ending_json(file_info.ending)));
    for (const char* key : {"hook", "hook_reason"}) {
      if (const auto found = file_info.metadata.find(key); found != file_info.metadata.end())
        files.back().add(key, found->second);
    }
  }
  JsonObject json = file_info_json(analysis::combine(file_infos));
  if (const auto sample = trace::sample_of(file_infos)) json.add("sample", *sample);
  json.add("last_stacks", last_stacks_json(file_infos));
  return add_shortcomings(json, file_infos).add("files", files).text() + "\n";
}

std::vector<std::string> warnings_of(const trace::Trace& trace, const std::vector<FileInfo>& file_infos) {
  std::vector<std::string> warnings = warnings_in(file_infos);
  for (const std::string& reason : trace.skipped()) warnings.push_back("left out " + printable(reason));
  return warnings;
}

JsonObject& add_shortcomings(JsonObject& json, const std::vector<FileInfo>& file_infos) {
  const FileInfo all = analysis::combine(file_infos);
  JsonObject hits;
  for (const auto& [key, count] : all.limit_hits) hits.add(key, count);
  return json.add("unread", all.unread).add("limit_hits", hits).add("warnings", warnings_in(file_infos));
}

}  // namespace opscope::exporters
