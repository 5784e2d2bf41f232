// The tracer, the reader and the exporter of docs/architecture.md. test_pages.py checks that the page shows this code.
#include <fmt/format.h>
#include <sys/resource.h>

#include <fstream>
#include <sstream>

#include "exporters/export.hpp"
#include "exporters/output/output_buffer.hpp"
#include "exporters/text/text.hpp"
#include "hooks/tracer.hpp"
#include "hooks/tracks.hpp"
#include "importers/table/table_source.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::hooks::howto {
namespace {

class FaultTracer : public Tracer {
 public:
  void start() noexcept override { count(); }
  void stop() noexcept override { count(); }

 private:
  void count() const noexcept {
    rusage use{};
    getrusage(RUSAGE_SELF, &use);
    tracks::write_counter(faults_, tracks::kMonotonicClock, recording::monotonic_ns(),
                          static_cast<double>(use.ru_minflt + use.ru_majflt));
  }

  const tracks::NameId faults_ = tracks::counter("page faults", "");
};

std::unique_ptr<Tracer> make_fault_tracer(const TracerSettings& settings, Metadata& /*metadata*/) {
  return settings.system ? std::make_unique<FaultTracer>() : nullptr;
}

}  // namespace
}  // namespace opscope::hooks::howto

namespace opscope::importers::howto {
namespace {

bool starts_as_span_list(Input& input) { return input.require(6) && input.window().starts_with("spans\n"); }

void read_span_list(Input& input, EventTable& table) {
  table.file_info.format = "spans";
  while (input.widen()) continue;  // A reader of large files would consume() the window piece by piece.
  std::istringstream lines{std::string(input.window())};
  std::string line;
  std::getline(lines, line);
  while (std::getline(lines, line)) {
    std::istringstream fields(line);
    Event span;
    std::string name;
    if (std::getline(fields >> span.begin_ns >> span.end_ns >> std::ws, name) && span.begin_ns <= span.end_ns) {
      span.name = table.name("cpu_op", name);
      table.add(table.row(/*pid=*/"1", /*tid=*/"1"), span);
    } else {
      table.file_info.damaged_bytes += line.size();
    }
  }
}

}  // namespace
}  // namespace opscope::importers::howto

namespace opscope::exporters::howto {
namespace {

struct SpanListWriter : trace::Consumer {
  explicit SpanListWriter(OutputFile& out) : buffer(out) { buffer.put("spans\n"); }

  void end(const trace::Track& /*track*/, const trace::Span& span) override {
    buffer.put(fmt::format("{} {} {}\n", span.begin_ns, span.end_ns, printable(span.name.text)));
  }

  OutputBuffer buffer;
};

std::vector<trace::FileInfo> write_span_list(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  trace.require_timeline();
  SpanListWriter writer(out);
  auto file_infos = trace.read(writer, progress);
  writer.buffer.flush();
  return file_infos;
}

}  // namespace
}  // namespace opscope::exporters::howto

namespace opscope::tests::extending {
namespace {

using Extending = RecordingTest;

trace::Trace open_span_list(const std::string& path) {
  importers::Input input(path);
  EXPECT_TRUE(importers::howto::starts_as_span_list(input));
  std::vector<std::unique_ptr<trace::Source>> sources;
  sources.push_back(importers::open_table(path, importers::howto::read_span_list));
  return {std::move(sources), {}};
}

TEST_F(Extending, TheSampleTracerCountsTheFaultsOfFreshMemory) {
  hooks::TracerFactory* const make = hooks::howto::make_fault_tracer;
  hooks::Metadata metadata;
  const auto tracer = make({}, metadata);
  recording::RecorderSettings settings;
  settings.has_channel = true;
  start(settings);
  tracer->start();
  const std::string fresh(size_t{64} << 20, 'x');  // Too large for malloc to have at hand.
  tracer->stop();
  stop();

  struct : trace::Consumer {
    void counter(const trace::CounterValue& sample) override {
      values[std::string(sample.counter)].insert(sample.value);
    }
    std::map<std::string, std::set<double>> values;
  } counters;
  trace::Trace({path_}).read(counters);
  EXPECT_EQ(counters.values["page faults"].size(), 2U);
}

TEST_F(Extending, TheSampleReaderNestsSpansAndCountsWhatItCannotRead) {
  std::ofstream(folder_ / "in.spans") << "spans\n10 20 inner one\n0 50 outer\nnonsense\n9 8 late\n";
  Seen seen;
  const trace::FileInfo file_info = open_span_list(folder_ / "in.spans").read(seen).at(0);
  EXPECT_EQ(seen.spans.size(), 2U);
  EXPECT_EQ(seen.only("inner one").parent, "outer");
  EXPECT_EQ(file_info.damaged_bytes, 16U);
}

TEST_F(Extending, TheSampleExporterWritesWhatTheSampleReaderRead) {
  const std::string text = "spans\n10 20 inner one\n0 50 outer\n";
  std::ofstream(folder_ / "in.spans") << text;
  trace::Trace trace = open_span_list(folder_ / "in.spans");
  exporters::export_trace(trace, folder_ / "out.spans", {"spans", ".spans", exporters::howto::write_span_list});
  EXPECT_EQ(read_small_file(folder_ / "out.spans"), text);
}

}  // namespace
}  // namespace opscope::tests::extending
