#include "exporters/formats/perfetto.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "analysis/samples/python_spans.hpp"
#include "exporters/formats/common/arrows.hpp"
#include "exporters/formats/common/labels.hpp"
#include "exporters/formats/perfetto_packets.hpp"

namespace opscope::exporters {
namespace {

// Writes the same content as the chrome format, on the same tracks.
class PerfettoWriter final : public trace::Consumer {
 public:
  PerfettoWriter(const trace::Trace& trace, OutputFile& out)
      : trace_(trace),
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
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    put_named(Type::kBegin, track, name, begin_ns, details);
    if (details.launch != nullptr) arrows_.work(track, *details.launch, begin_ns);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    packets_.start_event(Type::kEnd, tracks_[track.index]);
    packets_.add_to_end_event(span);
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
  PerfettoPackets packets_;
  Arrows arrows_;
  TrackLabels labels_;
  uint32_t pid_ = 0;
  std::vector<ProcessTrack> processes_;
  std::vector<Uuid> tracks_;  // By track index.
  std::map<std::string, Uuid, std::less<>> counters_;
};

}  // namespace

std::vector<trace::FileInfo> write_perfetto(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  trace.require_timeline();
  PerfettoWriter writer(trace, out);
  auto file_infos = analysis::read_with_python_spans(trace, writer, writer, progress);
  writer.finish(file_infos);
  return file_infos;
}

}  // namespace opscope::exporters
