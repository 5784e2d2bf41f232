#include "exporters/formats/chrome.hpp"

#include <fmt/format.h>

#include "analysis/samples/python_spans.hpp"
#include "exporters/formats/trace_events.hpp"

namespace opscope::exporters {
namespace {

class ChromeWriter final : public TraceEventWriter {
 public:
  using TraceEventWriter::TraceEventWriter;

  [[gnu::flatten]] void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                              const trace::Details& details) override {
    put_head("B", name.category_text(), name);
    put_place(track.index, begin_ns);
    if (SpanArgs::has_any(track, details)) return close_begin(track, begin_ns, details);
    put("}");
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    put(",\n{\"ph\":\"E\",");
    put_place(track.index, span.end_ns);
    note_end(span.end_ns);
    arrows().span_ended(track, span.end_ns);
    if (span.cut || &span.details != &trace::kNoDetails) return close_end(span);
    put("}");
  }

  void allocation(const trace::Track& /*track*/, const trace::Allocation& allocation) override {
    args().add_integer("live bytes", allocation.live_bytes);
    if (allocation.reserved_bytes != 0) args().add_integer("reserved bytes", allocation.reserved_bytes);
    put_counter(fmt::format("memory {}", allocation.device), allocation.ns);
  }

  // Steps are written as a counter, because a viewer would count an instant event as a span.
  void step(uint64_t number, int64_t begin_ns) override {
    args().add_json("number", std::to_string(number));
    put_counter("step", begin_ns);
  }

 private:
  std::vector<trace::FileInfo> read(trace::Trace& trace, const trace::Progress& progress) override {
    SampleEvents samples(*this);
    return analysis::read_with_python_spans(trace, *this, samples, progress);
  }

  [[gnu::noinline]] void close_begin(const trace::Track& track, int64_t begin_ns, const trace::Details& details) {
    args().add_known_at_begin(track, details);
    close_event();
    if (details.launch != nullptr) arrows().work(track, *details.launch, begin_ns);
  }

  [[gnu::noinline]] void close_end(const trace::Span& span) {
    args().add_to_end_event(span);
    close_event();
  }
};

}  // namespace

std::vector<trace::FileInfo> write_chrome(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  const auto& processes = trace.processes();
  const bool is_one_rank = processes.size() == 1 && processes.front().rank;
  return ChromeWriter(trace, out).write(is_one_rank ? distributed_info(processes.front()) : "", progress);
}

}  // namespace opscope::exporters
