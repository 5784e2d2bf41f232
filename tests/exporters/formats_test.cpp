// The writers on streams that no test file holds: arrows with a missing end, lost records, nested device operators.
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <sstream>

#include "exporters/export.hpp"
#include "exporters/formats/common/arrows.hpp"
#include "tests/support/folder.hpp"

namespace opscope::tests::formats {
namespace {

using trace::Category;
using trace::Details;
using trace::Name;
using trace::Track;
using Script = std::function<void(trace::Sink&, trace::FileInfo&)>;

class ScriptedSource : public trace::Source {
 public:
  explicit ScriptedSource(Script script) : script_(std::move(script)) {}
  const std::string& path() const override { return path_; }
  trace::Process process() const override { return {100, "job"}; }
  int64_t start_wall_ns() const override { return 1'700'000'000'000'000'000; }
  int64_t duration_ns() override { return 100'000; }
  uint64_t run_id() const override { return 1; }
  bool is_snapshot() const override { return false; }
  bool has_timeline() const override { return true; }
  std::optional<trace::StepRange> steps() const override { return std::nullopt; }

  trace::FileInfo read(trace::Sink& sink, int64_t /*offset_ns*/, const trace::Window& /*window*/,
                       const trace::Progress& /*progress*/) override {
    trace::FileInfo file_info;
    file_info.complete = true;
    script_(sink, file_info);
    return file_info;
  }

 private:
  std::string path_ = "scripted";
  Script script_;
};

trace::Trace trace_of(const Script& script, const trace::Selection& selection = {}) {
  std::vector<std::unique_ptr<trace::Source>> sources;
  sources.push_back(std::make_unique<ScriptedSource>(script));
  return {std::move(sources), selection};
}

std::string exported(std::string_view format, const Script& script, const trace::Selection& selection = {}) {
  const Folder folder;
  trace::Trace trace = trace_of(script, selection);
  exporters::export_trace(trace, folder / "out", exporters::choose_format("out", format));
  std::stringstream text;
  text << std::ifstream(folder / "out").rdbuf();
  return text.str();
}

// The lines that hold `part`.
std::vector<std::string> lines_with(const std::string& text, std::string_view part) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.find(part) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

Track thread() { return {.index = 0, .tid = 100, .name = "main"}; }
Track stream() { return {.index = 1, .name = "cuda:0 stream 7", .kind = Track::Kind::kStream, .stream = 7}; }

void add_span(trace::Sink& sink, const Track& track, const Name& name, int64_t begin_ns, int64_t end_ns,
              const Details& details = {}, const std::function<void()>& inside = {}) {
  sink.begin(track, name, begin_ns, details);
  if (inside) inside();
  sink.end(track, {name, begin_ns, end_ns, false, details});
}

// aten::linear holds aten::addmm, on the host from 1 us and on the device from 20 us.
void nested_device_operators(trace::Sink& sink, trace::FileInfo& /*report*/) {
  const trace::Launch outer{1, 100, 1000, 9000};
  const trace::Launch inner{2, 100, 2000, 6000};
  sink.track(thread());
  add_span(sink, thread(), {Category::kOperator, "aten::linear"}, 1000, 5000, {}, [&] {
    sink.launch(thread(), outer);
    add_span(sink, thread(), {Category::kOperator, "aten::addmm"}, 2000, 3000, {},
             [&] { sink.launch(thread(), inner); });
  });
  sink.track(stream());
  add_span(sink, stream(), {Category::kDeviceOperator, "aten::linear"}, 20'000, 29'000, {.launch = &outer}, [&] {
    add_span(sink, stream(), {Category::kDeviceOperator, "aten::addmm"}, 21'000, 27'000, {.launch = &inner});
  });
}

TEST(ChromeFormat, DrawsNoArrowWhoseOtherEndLiesOutsideThePart) {
  const auto ends = [](const trace::Selection& selection) {
    return lines_with(exported("chrome", nested_device_operators, selection), "ac2g").size();
  };
  EXPECT_EQ(ends({}), 4U);
  EXPECT_EQ(ends({1500, {}, {}}), 2U);
  EXPECT_EQ(ends({10'000, {}, {}}), 0U);
  EXPECT_EQ(ends({{}, 10'000, {}}), 0U);
}

TEST(KinetoFormat, OffersOnlyTheOutermostDeviceOperatorAsAKernel) {
  const std::string text = exported("kineto", nested_device_operators);
  ASSERT_EQ(lines_with(text, R"("stream":7)").size(), 1U);
  const std::string kernel = lines_with(text, R"("cat":"kernel","name":"aten::linear","pid":0,"tid":7)").at(0);
  const size_t at = kernel.find("\"correlation\"");
  const auto joined = lines_with(text, kernel.substr(at, kernel.find('}', at) - at));
  ASSERT_EQ(joined.size(), 2U);
  EXPECT_NE(joined[0].find(R"("cat":"cpu_op","name":"aten::linear")"), std::string::npos);
  EXPECT_EQ(lines_with(text, R"("cat":"gpu_user_annotation","name":"aten::addmm")").size(), 1U);
}

TEST(KinetoFormat, WritesAParentBeforeTheChildrenThatShareItsTimes) {
  const std::string text = exported("kineto", [](trace::Sink& sink, trace::FileInfo& /*report*/) {
    sink.track(thread());
    add_span(sink, thread(), {Category::kOperator, "first"}, 0, 5, {}, [&] {
      add_span(sink, thread(), {Category::kOperator, "middle"}, 0, 5, {}, [&] {
        add_span(sink, thread(), {Category::kOperator, "third"}, 0, 5);
      });
    });
  });
  EXPECT_LT(text.find("first"), text.find("middle"));
  EXPECT_LT(text.find("middle"), text.find("third"));
  EXPECT_EQ(lines_with(text, R"("ts":0.000,"dur":0.005)").size(), 3U);
}

TEST(FoldedFormat, PutsDeviceTimeUnderItsStreamAndItsLauncher) {
  EXPECT_EQ(lines_with(exported("folded", nested_device_operators), " "),
            (std::vector<std::string>{"aten::linear 3000", "aten::linear;aten::addmm 1000",
                                      "[cuda:0 stream 7];aten::linear;aten::linear 3000",
                                      "[cuda:0 stream 7];aten::linear;aten::addmm;aten::addmm 6000"}));
}

TEST(FoldedFormat, ShowsEachPythonFrameOrModuleOnce) {
  const std::string text = exported("folded", [](trace::Sink& sink, trace::FileInfo& /*report*/) {
    const trace::Frame top{"train.py", 9, "main"};
    const trace::Frame inner{"model.py", 4, "forward", &top};
    sink.track(thread());
    add_span(sink, thread(), {Category::kScope, "step"}, 0, 10, {.stack = &top}, [&] {
      add_span(sink, thread(), {Category::kOperator, "mm"}, 0, 10, {.stack = &inner}, [&] {
        add_span(sink, thread(), {Category::kOperator, "empty"}, 0, 10, {.stack = &inner});
      });
    });
    add_span(sink, thread(), {Category::kOperator, "relu"}, 10, 15, {.module = "layers.3"});
  });
  EXPECT_EQ(text, "main (train.py:9);step;forward (model.py:4);mm;empty 10\nlayers;3;relu 5\n");
}

TEST(EveryFormat, SaysThatRecordsWereLost) {
  const Script lossy = [](trace::Sink& sink, trace::FileInfo& file_info) {
    nested_device_operators(sink, file_info);
    file_info.dropped.pool_empty = 731;
  };
  for (const auto& [format, words] : {std::pair("chrome", R"("dropped":731)"),
                                      {"kineto", R"("dropped":731)"},
                                      {"perfetto", R"("dropped":731)"},
                                      {"paddle",
                                       "opscope.dropped\x12\x03"
                                       "731"},
                                      {"folded", "records lost: 731 spans"}}) {
    EXPECT_NE(exported(format, lossy).find(words), std::string::npos) << format;
    EXPECT_EQ(exported(format, nested_device_operators).find("records lost"), std::string::npos) << format;
  }
}

TEST(Arrows, PairsTheSameFlowsInMemoryAndThroughAFile) {
  std::mt19937_64 random(6);
  std::vector<trace::Flow> ends;
  std::multiset<std::pair<int64_t, int64_t>> whole;
  for (uint64_t id = 0; id < 3000; ++id) {
    const auto from_ns = static_cast<int64_t>(random() % 1000);
    const auto to_ns = static_cast<int64_t>(random() % 1000);
    const bool starts = random() % 4 != 0;
    const bool arrives = random() % 4 != 0;
    const std::string_view name = id % 2 == 0 ? "fwdbwd" : "other";
    if (starts) ends.push_back({name, id / 2, true, from_ns});
    if (arrives) ends.push_back({name, id / 2, false, to_ns});
    if (starts && arrives && from_ns <= to_ns) whole.emplace(from_ns, to_ns);
  }
  std::shuffle(ends.begin(), ends.end(), random);
  for (const size_t max_held : {100'000U, 500U}) {
    std::multiset<std::pair<int64_t, int64_t>> drawn;
    exporters::Arrows arrows([&](const auto& arrow) { drawn.emplace(arrow.from.ns, arrow.to.ns); }, max_held);
    for (const trace::Flow& end : ends) arrows.flow(thread(), end);
    arrows.finish_process();
    EXPECT_EQ(drawn, whole);
  }
}

TEST(Arrows, StartsOnTheLaneThatLaunchedAndNeverRunsBackwards) {
  std::vector<uint32_t> starts;
  exporters::Arrows arrows([&](const auto& arrow) { starts.push_back(arrow.from.track); });
  const trace::Launch on_thread{1, 100, 10, 0};
  const trace::Launch on_lane{2, 100, 10, 0};
  arrows.launch(thread(), on_thread);
  arrows.launch({.index = 5, .tid = 100, .lane = 1, .name = "main"}, on_lane);
  arrows.work(stream(), on_lane, 10);
  arrows.work(stream(), on_thread, 9);
  EXPECT_EQ(starts, std::vector<uint32_t>{5});
}

}  // namespace
}  // namespace opscope::tests::formats
