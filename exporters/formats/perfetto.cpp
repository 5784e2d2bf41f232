#include "exporters/formats/perfetto.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/graph/critical_path.hpp"
#include "analysis/samples/python_spans.hpp"
#include "exporters/formats/common/arrows.hpp"
#include "exporters/formats/common/labels.hpp"
#include "exporters/formats/perfetto_packets.hpp"

namespace opscope::exporters {
namespace {

// Writes the same content as the chrome format, on the same tracks. It also marks the critical path: each span on it
// gets an argument, and each track that it touches gets a counter that is 1 while the path is there.
class PerfettoWriter final : public trace::Consumer {
 public:
  PerfettoWriter(const trace::Trace& trace, const analysis::PathRuns& path, OutputFile& out)
      : trace_(trace),
        path_(path),
        packets_(out, trace.start_wall_ns()),
        arrows_([this](const Arrow& arrow) { put_arrow(arrow); }) {}

  void process(const trace::Process& process) override {
    arrows_.finish_process();
    labels_.next_process();
    counters_.clear();
    pid_ = process.pid;
    processes_.push_back({packets_.add_process(pid_, process_label(trace_, process), process.rank), 0});
  }

  void track(const trace::Track& track) override {
    const auto [tid, name] = labels_.add(track);
    tracks_.resize(std::max<size_t>(tracks_.size(), track.index + 1));
    tracks_[track.index] = packets_.add_thread(pid_, tid, name);
    runs_.resize(tracks_.size());
    runs_[track.index] = path_.on(processes_.size() - 1, track.index);
    if (runs_[track.index].empty()) return;
    const Uuid counter =
        packets_.add_counter(processes_.back().uuid, fmt::format("critical path on {} {}", name, tid), "");
    for (const analysis::PathRun& run : runs_[track.index]) {
      packets_.put_value(counter, run.begin_ns, 1);
      packets_.put_value(counter, run.end_ns, 0);
    }
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    put_named(Type::kBegin, track, name, begin_ns, details);
    if (details.launch != nullptr) arrows_.work(track, *details.launch, begin_ns);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    packets_.start_event(Type::kEnd, tracks_[track.index]);
    packets_.add_to_end_event(span);
    const auto run = std::ranges::upper_bound(runs_[track.index], span.begin_ns, {}, &analysis::PathRun::end_ns);
    if (run != runs_[track.index].end() && run->begin_ns < span.end_ns) packets_.add_flag("critical path", true);
    packets_.finish_event(span.end_ns);
    arrows_.span_ended(track, span.end_ns);
    processes_.back().end_ns = std::max(processes_.back().end_ns, span.end_ns);
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override { arrows_.launch(track, launch); }
  void flow(const trace::Track& track, const trace::Flow& flow) override { arrows_.flow(track, flow); }

  void allocation(const trace::Track& /*track*/, const trace::Allocation& allocation) override {
    const auto put = [&](std::string_view which, int64_t bytes) {
      const std::string name = fmt::format("memory {} {} bytes", allocation.device, which);
      counter({name, "bytes", allocation.ns, static_cast<double>(bytes)});
    };
    put("live", allocation.live_bytes);
    if (allocation.reserved_bytes != 0) put("reserved", allocation.reserved_bytes);
  }

  void instant(const trace::Track& track, const trace::Name& name, int64_t ns, const trace::Details& details) override {
    put_named(Type::kInstant, track, name, ns, details);
  }

  void counter(const trace::CounterValue& sample) override {
    if (!std::isfinite(sample.value)) return;
    auto counter = counters_.find(sample.counter);
    if (counter == counters_.end()) {
      const Uuid uuid = packets_.add_counter(processes_.back().uuid, sample.counter, sample.unit);
      counter = counters_.emplace(sample.counter, uuid).first;
    }
    packets_.put_value(counter->second, sample.ns, sample.value);
  }

  void gap(const trace::Track& track, const trace::Gap& gap) override {
    put_loss(tracks_[track.index], gap.begin_ns, "duration_ns", gap.end_ns - gap.begin_ns);
  }

  void step(uint64_t number, int64_t begin_ns) override {
    counter({"step number", "", begin_ns, static_cast<double>(number)});
  }

  void finish(const std::vector<trace::FileInfo>& file_infos) {
    arrows_.finish_process();
    for (size_t index = 0; index < file_infos.size(); ++index) {
      const auto dropped = static_cast<int64_t>(file_infos[index].dropped.total());
      if (dropped != 0) put_loss(processes_[index].uuid, processes_[index].end_ns, "spans_in_all", dropped);
      for (const auto& [device, properties] : file_infos[index].devices) {
        put_metadata(fmt::format("pid {} device {}", trace_.processes()[index].pid, device), properties);
      }
    }
    put_metadata("opscope", completeness_of(file_infos));
    packets_.flush();
  }

 private:
  using Type = PerfettoPackets::Type;
  using Uuid = PerfettoPackets::Uuid;

  struct ProcessTrack {
    Uuid uuid;
    int64_t end_ns;
  };

  void put_named(Type type, const trace::Track& track, const trace::Name& name, int64_t ns,
                 const trace::Details& details) {
    packets_.start_event(type, tracks_[track.index]);
    packets_.set_name(name);
    if (SpanArgs::has_any(track, details)) packets_.add_known_at_begin(track, details);
    packets_.finish_event(ns);
  }

  void put_arrow(const Arrow& arrow) {
    packets_.put_arrow_end(tracks_[arrow.from.track], arrow.from.ns, arrow.name, arrow.id, true);
    packets_.put_arrow_end(tracks_[arrow.to.track], arrow.to.ns, arrow.name, arrow.id, false);
  }

  void put_loss(Uuid track, int64_t ns, std::string_view key, int64_t amount) {
    packets_.start_event(Type::kInstant, track);
    packets_.set_name(kLossCategory, kLossName);
    packets_.add_integer(key, amount);
    packets_.finish_event(ns);
  }

  void put_metadata(std::string_view key, const std::vector<trace::Argument>& parts) {
    JsonArgs json;
    for (const trace::Argument& part : parts) json.add(part);
    packets_.put_metadata(key, "{" + json.members() + "}");
  }

  const trace::Trace& trace_;
  const analysis::PathRuns& path_;
  PerfettoPackets packets_;
  Arrows arrows_;
  TrackLabels labels_;
  uint32_t pid_ = 0;
  std::vector<ProcessTrack> processes_;
  std::vector<Uuid> tracks_;                              // By track index.
  std::vector<std::span<const analysis::PathRun>> runs_;  // The same.
  std::map<std::string, Uuid, std::less<>> counters_;
};

}  // namespace

std::vector<trace::FileInfo> write_perfetto(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  trace.require_timeline();
  const analysis::PathRuns path = analysis::find_path_runs(trace, trace::part_of(progress, 0, 2));
  PerfettoWriter writer(trace, path, out);
  auto file_infos = analysis::read_with_python_spans(trace, writer, writer, trace::part_of(progress, 1, 2));
  writer.finish(file_infos);
  if (!path.are_complete) {
    file_infos.front().warnings.emplace_back(
        "the critical path is marked only in the first steps; select others with --steps");
  }
  return file_infos;
}

}  // namespace opscope::exporters
