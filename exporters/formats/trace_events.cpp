#include "exporters/formats/trace_events.hpp"

#include <fmt/format.h>

#include <cmath>

#include "analysis/info.hpp"

namespace opscope::exporters {

// Holistic Trace Analysis finds the rank with a regular expression that needs the space after the colon. It reads the
// whole line to do so, which is why the line ends here.
std::string distributed_info(const trace::Process& process) {
  const std::string size = process.world_size == 0 ? "" : fmt::format(", \"world_size\": {}", process.world_size);
  return fmt::format("\"distributedInfo\":{{\"rank\": {}{}}},\n", process.rank.value_or(0), size);
}

void TraceEventWriter::SampleEvents::track(const trace::Track& /*track*/) { id_ = writer_.labels().spare_id(); }

void TraceEventWriter::SampleEvents::begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                                           const trace::Details& /*details*/) {
  if (depth_++ == 0) put_event("b", track.name, begin_ns);
  put_event("b", name.text, begin_ns);
}

void TraceEventWriter::SampleEvents::end(const trace::Track& track, const trace::Span& span) {
  put_event("e", span.name.text, span.end_ns);
  if (--depth_ == 0) put_event("e", track.name, span.end_ns);
}

void TraceEventWriter::SampleEvents::put_event(std::string_view phase, std::string_view name, int64_t ns) {
  writer_.put(head_of(phase, trace::kSampleCategory, name));
  writer_.put(fmt::format(R"("pid":{0},"tid":{0},"id2":{{"local":"{1:#x}"}},"ts":)", writer_.pid(), id_));
  writer_.put_time(ns);
  writer_.put("}");
}

TraceEventWriter::TraceEventWriter(trace::Trace& trace, OutputFile& out)
    : trace_(trace), out_(out), arrows_([this](const Arrow& arrow) { put_arrow(arrow); }) {}

std::vector<trace::FileInfo> TraceEventWriter::write(std::string_view head, const trace::Progress& progress) {
  trace_.require_timeline();
  const auto base = JsonObject().add("displayTimeUnit", "ns").add("baseTimeNanoseconds", trace_.start_wall_ns());
  put(fmt::format("{{{}{},\"traceEvents\":[", head, base.members()));
  auto file_infos = read(trace_, progress);
  finish_process();
  ends_ns_.push_back(latest_ns_);
  for (size_t index = 0; index < file_infos.size(); ++index) {
    put_losses(index, file_infos[index]);
    put_last_events(index, file_infos[index], ends_ns_[index]);
  }
  put("\n],");
  put_devices(file_infos);
  for (const trace::Argument& fact : completeness_of(file_infos)) args_.add(fact);
  put("\"opscope\":{" + args_.members() + "}}\n");
  out_.flush();
  return file_infos;
}

void TraceEventWriter::process(const trace::Process& process) {
  if (pid_ != 0) {
    finish_process();
    ends_ns_.push_back(std::exchange(latest_ns_, 0));
  }
  pid_ = process.pid;
  heads_.clear();
  places_.clear();
  labels_.next_process();
  args_.next_process();
  put_metadata("process_name", pid_, pid_, JsonObject().add("name", process_label(trace_, process)));
  if (process.rank) put_metadata("process_sort_index", pid_, pid_, JsonObject().add("sort_index", *process.rank));
}

void TraceEventWriter::track(const trace::Track& track) {
  const auto [tid, name] = labels_.add(track);
  place_track(track.index, pid_, tid, name);
}

void TraceEventWriter::instant(const trace::Track& track, const trace::Name& name, int64_t ns,
                               const trace::Details& details) {
  put(head_of("i", name.category_text(), name.text) + R"("s":"t",)");
  put_place(track.index, ns);
  args_.add_known_at_begin(track, details);
  close_event();
}

void TraceEventWriter::counter(const trace::CounterValue& sample) {
  if (!std::isfinite(sample.value)) return;
  args_.add_real(sample.unit.empty() ? "value" : sample.unit, sample.value);
  put_counter(sample.counter, sample.ns);
}

void TraceEventWriter::gap(const trace::Track& track, const trace::Gap& gap) {
  put(head_of("i", kLossCategory, kLossName) + R"("s":"t",)");
  put_place(track.index, gap.begin_ns);
  args_.add_integer("duration_ns", gap.end_ns - gap.begin_ns);
  close_event();
}

std::string TraceEventWriter::head_of(std::string_view phase, std::string_view category, std::string_view name) {
  return ",\n{" + JsonObject().add("ph", phase).add("cat", category).add("name", name).members() + ",";
}

void TraceEventWriter::put_new_head(std::string_view phase, std::string_view category, const trace::Name& name) {
  std::string head = head_of(phase, category, name.text);
  put(head);
  if (name.index == trace::Name::kNoIndex) return;
  if (name.index >= heads_.size()) heads_.resize(name.index + 1);
  heads_[name.index] = std::move(head);
}

void TraceEventWriter::close_event() {
  if (!args_.members().empty()) {
    put(",\"args\":{");
    put(args_.members());
    put("}");
    args_.clear();
  }
  put("}");
}

void TraceEventWriter::put_counter(std::string_view name, int64_t ns) {
  put(",\n{\"ph\":\"C\",\"name\":");
  put(json_string(name));
  put(",\"pid\":");
  put(fmt::format_int(pid_).c_str());
  put(",\"ts\":");
  put_time(ns);
  close_event();
}

void TraceEventWriter::put_metadata(std::string_view kind, uint32_t pid, uint32_t tid, const JsonObject& args) {
  put(std::exchange(separator_, ",\n"));
  put(JsonObject().add("ph", "M").add("name", kind).add("pid", pid).add("tid", tid).add("args", args).text());
}

void TraceEventWriter::place_track(uint32_t track_index, uint32_t pid, uint32_t tid, std::string_view name) {
  places_.resize(std::max<size_t>(places_.size(), track_index + 1));
  places_[track_index] = JsonObject().add("pid", pid).add("tid", tid).members() + ",\"ts\":";
  put_metadata("thread_name", pid, tid, JsonObject().add("name", name));
}

void TraceEventWriter::put_arrow(const Arrow& arrow) {
  const std::string label = fmt::format(R"("cat":{0},"name":{0},"id":{1},)", json_string(arrow.name), arrow.id);
  put(",\n{\"ph\":\"s\",");
  put(label);
  put_place(arrow.from.track, arrow.from.ns);
  put("},\n{\"ph\":\"f\",\"bp\":\"e\",");
  put(label);
  put_place(arrow.to.track, arrow.to.ns);
  put("}");
}

// Writes the total of dropped spans as an event of the process, because a thread that lost all its records has no
// track.
void TraceEventWriter::put_losses(size_t index, const trace::FileInfo& file_info) {
  const uint64_t dropped = file_info.dropped.total();
  if (dropped == 0) return;
  put(head_of("i", kLossCategory, kLossName));
  put(fmt::format(R"("s":"p","pid":{},"ts":)", trace_.processes()[index].pid));
  put_time(ends_ns_[index]);
  args_.add_integer("spans_in_all", static_cast<int64_t>(dropped));
  close_event();
}

// The format has one list of devices for all processes, so each device id is described by the first process that has
// it.
void TraceEventWriter::put_devices(const std::vector<trace::FileInfo>& file_infos) {
  const auto devices = analysis::combine(file_infos).devices;
  std::string_view before = "\"deviceProperties\":[\n{";
  for (const auto& [id, properties] : devices) {
    args_.add_integer("id", id);
    for (const trace::Argument& property : properties) {
      if (property.key != "id") args_.add(property);
    }
    put(std::exchange(before, ",\n{"));
    put(args_.take() + "}");
  }
  if (!devices.empty()) put("],\n");
}

}  // namespace opscope::exporters
