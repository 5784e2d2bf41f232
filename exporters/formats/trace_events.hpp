// The base class of the `chrome` and `kineto` writers. It writes all of Chrome's trace event JSON except the spans,
// which the two formats write differently.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "exporters/formats/common/arrows.hpp"
#include "exporters/formats/common/labels.hpp"
#include "exporters/formats/common/span_args.hpp"
#include "exporters/output/json.hpp"
#include "exporters/output/microseconds.hpp"
#include "exporters/output/output_buffer.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

// Returns the top-level "distributedInfo" member, which gives the process's rank, followed by a comma.
std::string distributed_info(const trace::Process& process);

// For speed, an event is assembled from two cached pieces of JSON: its "head" (phase, category and name), which is
// cached per name, and its "place" (pid and tid), which is cached per track.
class TraceEventWriter : public trace::Consumer {
 public:
  TraceEventWriter(trace::Trace& trace, OutputFile& out);
  // Writes the whole file. `head` holds extra top-level members, each followed by a comma.
  std::vector<trace::FileInfo> write(std::string_view head, const trace::Progress& progress);

  void process(const trace::Process& process) override;
  void track(const trace::Track& track) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override { arrows_.launch(track, launch); }
  void flow(const trace::Track& track, const trace::Flow& flow) override { arrows_.flow(track, flow); }
  void instant(const trace::Track& track, const trace::Name& name, int64_t ns, const trace::Details& details) override;
  void counter(const trace::CounterValue& sample) override;
  void gap(const trace::Track& track, const trace::Gap& gap) override;

 protected:
  // Writes the spans of samples as async events. Viewers draw those like any others, but a script that adds up B and E
  // events does not take them for measured spans. A viewer names such a track after its first span, so each outermost
  // function gets a span around it with the track's name.
  class SampleEvents final : public trace::Consumer {
   public:
    explicit SampleEvents(TraceEventWriter& writer) : writer_(writer) {}

    void track(const trace::Track& track) override;
    void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
               const trace::Details& details) override;
    void end(const trace::Track& track, const trace::Span& span) override;

   private:
    void put_event(std::string_view phase, std::string_view name, int64_t ns);

    TraceEventWriter& writer_;
    uint32_t id_ = 0;
    size_t depth_ = 0;
  };

  virtual std::vector<trace::FileInfo> read(trace::Trace& trace, const trace::Progress& progress) {
    return trace.read(*this, progress);
  }
  virtual void finish_process() { arrows_.finish_process(); }
  // Called for each process, after all processes have been read. `end_ns` is when the process's last span ended.
  virtual void put_last_events(size_t /*index*/, const trace::FileInfo& /*file_info*/, int64_t /*end_ns*/) {}

  void put(std::string_view text) { out_.put(text); }
  // Returns the head of an event: the opening brace, the phase, the category and the name.
  static std::string head_of(std::string_view phase, std::string_view category, std::string_view name);
  // Writes a span's head from the cache. The cache is keyed by name, so a name must always have the same phase and
  // category.
  void put_head(std::string_view phase, std::string_view category, const trace::Name& name) {
    if (name.index < heads_.size() && !heads_[name.index].empty()) [[likely]] {
      put(heads_[name.index]);
    } else {
      put_new_head(phase, category, name);
    }
  }

  void put_place(uint32_t track_index, int64_t ns) {
    put(places_[track_index]);
    put_time(ns);
  }

  void put_time(int64_t ns) {
    out_.filled_to(times_.write(out_.room_for(Microseconds::kRoom), static_cast<uint64_t>(std::max<int64_t>(ns, 0))));
  }

  // Ends the event, with the arguments that were added to args() since the previous event.
  void close_event();
  // Writes a counter event for the current process, with the values that were added to args().
  void put_counter(std::string_view name, int64_t ns);
  void put_metadata(std::string_view kind, uint32_t pid, uint32_t tid, const JsonObject& args);
  void place_track(uint32_t track_index, uint32_t pid, uint32_t tid, std::string_view name);

  void note_end(int64_t ns) { latest_ns_ = std::max(latest_ns_, ns); }
  uint32_t pid() const { return pid_; }
  const trace::Trace& whole() const { return trace_; }
  JsonArgs& args() { return args_; }
  Arrows& arrows() { return arrows_; }
  TrackLabels& labels() { return labels_; }

 private:
  [[gnu::noinline]] void put_new_head(std::string_view phase, std::string_view category, const trace::Name& name);
  void put_arrow(const Arrow& arrow);
  void put_losses(size_t index, const trace::FileInfo& file_info);
  void put_devices(const std::vector<trace::FileInfo>& file_infos);

  trace::Trace& trace_;
  OutputBuffer out_;
  Microseconds times_;
  JsonArgs args_;
  Arrows arrows_;
  TrackLabels labels_;
  uint32_t pid_ = 0;
  int64_t latest_ns_ = 0;            // The latest end of a span in the current process.
  std::vector<int64_t> ends_ns_;     // The same for each earlier process.
  std::vector<std::string> heads_;   // By name index.
  std::vector<std::string> places_;  // By track index.
  std::string_view separator_ = "\n";
};

}  // namespace opscope::exporters
