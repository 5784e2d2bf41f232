#include <random>

#include "base/failure.hpp"
#include "exporters/export.hpp"
#include "tests/importers/imported.hpp"

namespace opscope::tests::chrome_reading {
namespace {

using Sizes = std::vector<int64_t>;
using Texts = std::multiset<std::string>;

// The input file is small and not generated, so each expected value can be read off it. Its exports must give the same
// values.
class Training : public testing::TestWithParam<std::string> {
 protected:
  static Imported read() {
    const std::string original = Imported::data("training.json");
    if (GetParam() == "original") return Imported::of_file(original);
    const Folder folder;
    trace::Trace trace = importers::open_trace({original});
    exporters::export_trace(trace, folder / "out", exporters::choose_format("out", GetParam()));
    return Imported::of_file(folder / "out");
  }

  const Imported seen = read();
};

INSTANTIATE_TEST_SUITE_P(ReadFrom, Training, testing::Values("original", "chrome", "kineto"));

TEST_P(Training, TheProcessAndItsDevicesAreDescribed) {
  EXPECT_EQ(seen.the_process.pid, 10U);
  EXPECT_EQ(seen.the_process.rank, 3U);
  EXPECT_EQ(seen.the_process.world_size, 4U);
  EXPECT_EQ(std::get<std::string>(seen.file_info.devices.at(1).at(1).value), "Some GPU");
  EXPECT_EQ(seen.start_wall_ns, 1'700'000'000'001'000'000);
  EXPECT_EQ(seen.file_info.duration_ns, 300'000);
  EXPECT_EQ(seen.file_info.spans, 21U);
  EXPECT_EQ(seen.file_info.threads, 2U);
  EXPECT_TRUE(seen.file_info.complete && seen.file_info.warnings.empty());
}

TEST_P(Training, SpansLieOnThreadsAndStreams) {
  EXPECT_EQ(seen["MmBackward0"].track.name, "pt_autograd_0");
  EXPECT_EQ(seen["MmBackward0"].track.tid, 9U);
  EXPECT_EQ(seen["gemm"].track.kind, trace::Track::Kind::kStream);
  EXPECT_EQ(seen["gemm"].track.name, "cuda:1 stream 7");
  EXPECT_EQ(seen["gemm"].end_ns, 70'500);
  EXPECT_EQ(seen["gemm"].arguments.at("grid"), "[8, 1, 1]");
  EXPECT_EQ(seen["gemm"].arguments.at("blocks per SM"), "0.5");
  EXPECT_EQ(seen["Stream Sync"].track.lane, 1U);
  EXPECT_EQ(seen["Memset (Device)"].parent, "");
  EXPECT_EQ(seen["gloo:all_gather"].end_ns, 250'001);
}

TEST_P(Training, WorkIsTiedToItsLaunchByCorrelationThenByArrowThenByExternalId) {
  EXPECT_EQ(seen["aten::mm"].parent, "aten::linear");
  EXPECT_EQ(seen["cudaLaunchKernel"].parent, "aten::mm");
  EXPECT_EQ(seen["cudaLaunchKernel"].correlation, 50U);
  EXPECT_EQ(seen["gemm"].launched_by, "cudaLaunchKernel for 40500 ns");
  EXPECT_EQ(seen["Memset (Device)"].launched_by, "cuMemsetAsync for 1000 ns");
  EXPECT_EQ(seen["Stream Sync"].launched_by, "cudaStreamSynchronize for 0 ns");
  // An arrow has only a timestamp, so when two spans begin together it attaches to the inner one.
  EXPECT_EQ(seen["Memcpy HtoD (Pinned -> Device)"].launched_by,
            GetParam() == "chrome" ? "aten::mm for 5000 ns" : "aten::linear for 5000 ns");
}

TEST_P(Training, InputsAreTensorsListsAndScalars) {
  const auto& inputs = seen["aten::linear"].inputs;
  ASSERT_EQ(inputs.size(), 4U);
  EXPECT_EQ(std::tie(inputs[0].dtype, inputs[0].sizes, inputs[0].strides),
            std::tuple("float", Sizes{2, 3}, Sizes{3, 1}));
  EXPECT_EQ(inputs[1].tensors.at(1).sizes, (Sizes{5, 6}));
  EXPECT_EQ(std::tie(inputs[2].kind, inputs[2].text), std::tuple(trace::Value::Kind::kScalar, "1.5"));
  EXPECT_EQ(inputs[3].kind, trace::Value::Kind::kOther);
  EXPECT_EQ(seen["aten::linear"].sequence_number, 5);
}

TEST_P(Training, ForwardAndBackwardOperatorsHaveTheModuleAndLineOfTheForwardOne) {
  for (const char* name : {"aten::mm", "MmBackward0", "cudaLaunchKernelExC"}) {
    EXPECT_EQ(seen[name].module, "Net_0.Linear_2");
    EXPECT_EQ(seen[name].module_type, "Linear");
    EXPECT_EQ(seen[name].stack, "net.py:12 forward;");
    EXPECT_EQ(seen[name].backward, name != std::string("aten::mm"));
  }
  EXPECT_EQ(seen["gloo:all_gather"].module, "");
}

TEST_P(Training, ACollectiveIsOnTheOneSpanThatLastsUntilItIsComplete) {
  Texts collectives;
  for (const ImportedSpan& span : seen.spans) {
    if (!span.collective) continue;
    const auto& [name, group, sequence, bytes, size, ranks] = *span.collective;
    collectives.insert(
        fmt::format("{}: {} '{}' {} {} {} {}", span.name, name, group, sequence.value_or(0), bytes, size, ranks));
  }
  EXPECT_EQ(collectives, (Texts{"ncclDevKernel_AllReduce_Sum_f16(int): allreduce '0' 17 200 4 [0, 1, 2, 3]",
                                "gloo:all_gather: allgather '' 0 64 0 []"}));
}

TEST(ChromeReading, FlowsAllocationsCountersAndStepsAreSentAndKinetosOwnMarkersAreNot) {
  const Imported seen = Imported::of_file(Imported::data("training.json"));
  EXPECT_EQ(seen.the_process.host, "node7");
  EXPECT_EQ(Texts(seen.moments.begin(), seen.moments.end()),
            (Texts{"fwdbwd 1 from aten::mm", "fwdbwd 1 to MmBackward0", "load user = 0.25 at 100000",
                   "load system = 2 at 100000", "96 bytes at 4096 on cuda:1 in aten::mm: 512 of 2048", "step 8 at 0",
                   "step 9 at 200000"}));
}

TEST(ChromeReading, AStepCanBeSelected) {
  const Imported seen =
      Imported::of_file(Imported::data("training.json"), {.from_ns = {}, .to_ns = {}, .steps = {{9, 9}}});
  EXPECT_EQ(seen.spans.size(), 2U);
  EXPECT_EQ(seen["ProfilerStep#9"].begin_ns, 200'000);
}

TEST(ChromeReading, OldCategoriesAndNamesForIdsAreUnderstood) {
  const Imported seen = Imported::of_bytes(R"([
    {"ph": "X", "cat": "Kernel", "name": "k", "pid": 2, "tid": "stream 7", "ts": 9, "dur": 1, "args": {"correlation": 4}},
    {"ph": "X", "cat": "Runtime", "name": "call", "pid": 5, "tid": "6", "ts": 2, "dur": 1, "args": {"correlation": 4}},
    {"ph": "X", "cat": "Operator", "name": "op", "pid": 5, "tid": 6, "ts": 1, "dur": 5, "args": {"Input dims": [[3]]}},
    {"ph": "X", "cat": "Memcpy", "name": "copy", "pid": 2, "tid": "stream 7", "ts": 20, "dur": 1},
    {"ph": "X", "cat": "v8,gc", "name": "odd", "pid": 5, "tid": "worker", "ts": 1, "dur": 5}])");
  EXPECT_EQ(seen["k"].launched_by, "call for 1000 ns");
  EXPECT_EQ(seen["k"].track.name, "cuda:2 stream 7");
  EXPECT_EQ(seen["call"].parent, "op");
  EXPECT_EQ(seen["op"].category, "cpu_op");
  EXPECT_EQ(seen["op"].inputs.at(0).sizes, Sizes{3});
  EXPECT_EQ(seen["copy"].category, "gpu_memcpy");
  EXPECT_EQ(std::tie(seen["odd"].category, seen["odd"].track.name), std::tuple("v8,gc", "worker"));
}

TEST(ChromeReading, NanosecondsSurviveOnEpochSizedTimesHoweverTheyAreWritten) {
  const Imported seen = Imported::of_bytes(R"([
    {"ph": "X", "name": "a", "ts": 1712195495681393.001, "dur": 0.001},
    {"ph": "X", "name": "b", "ts": "1712195495681394.5", "dur": "2"},
    {"ph": "X", "name": "c", "ts": 1.712195495681400007e15, "dur": 1E-3},
    {"ph": "X", "name": "d", "ts": 1712195495681410.0020, "dur": 0.29999999999999993}])");
  EXPECT_EQ(seen.start_wall_ns, 1'712'195'495'681'393'001);
  Sizes times;
  for (const ImportedSpan& span : seen.spans) times.insert(times.end(), {span.begin_ns, span.end_ns});
  EXPECT_EQ(times, (Sizes{0, 1, 1499, 3499, 7006, 7007, 17'001, 17'301}));
}

TEST(ChromeReading, ThreadsOfDifferentProcessesStayApartAndNamed) {
  const Imported seen = Imported::of_bytes(R"([
    {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Browser"}},
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}},
    {"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 0, "dur": 9},
    {"ph": "X", "name": "b", "pid": 2, "tid": 1, "ts": 1, "dur": 1}])");
  EXPECT_EQ(seen["b"].parent, "");
  EXPECT_NE(seen["a"].track.tid, seen["b"].track.tid);
  EXPECT_EQ(seen["a"].track.name, "main of Browser (pid 1)");
}

TEST(ChromeReading, BeginsAndEndsArePairedByTimeAndTheUnpairedAreReported) {
  const Imported seen = Imported::of_bytes(R"([
    {"ph": "E", "ts": 4, "args": {"y": 3}}, {"ph": "B", "name": "open", "ts": 1}, {"ph": "E", "ts": 0},
    {"ph": "B", "name": "inner", "ts": 2, "args": {"x": 1, "y": 2}}, {"ph": "i", "name": "mark", "ts": 7},
    {"ph": "e", "cat": "io", "name": "read", "id": "0x1", "tid": 8, "ts": 6},
    {"ph": "b", "cat": "io", "name": "read", "id": "0x1", "ts": 3}])");
  EXPECT_EQ(std::tie(seen["inner"].parent, seen["inner"].end_ns), std::tuple("open", 3000));
  EXPECT_EQ(seen["inner"].arguments, (std::map<std::string, std::string>{{"x", "1"}, {"y", "3"}}));
  EXPECT_EQ(std::tie(seen["open"].cut, seen["open"].end_ns), std::tuple(true, 6000));
  EXPECT_EQ(seen["read"].end_ns - seen["read"].begin_ns, 3000);
  EXPECT_EQ(seen.moments, std::vector<std::string>{"mark at 6000"});
  EXPECT_EQ(seen.file_info.in_flight.at(0).name, "open");
  EXPECT_EQ(seen.file_info.warnings.size(), 2U);
}

TEST(ChromeReading, APythonCallThatCrossesAScopeGivesWayToIt) {
  const Imported seen = Imported::of_bytes(R"([
    {"ph": "X", "cat": "python_function", "name": "p.py(1): __enter__", "ts": 0, "dur": 2},
    {"ph": "X", "cat": "user_annotation", "name": "scope", "ts": 1, "dur": 8},
    {"ph": "X", "cat": "cpu_op", "name": "op", "ts": 3, "dur": 1}])");
  EXPECT_EQ(std::tie(seen["op"].parent, seen["op"].track.lane), std::tuple("scope", 0U));
  EXPECT_EQ(seen["p.py(1): __enter__"].track.lane, 1U);
}

TEST(ChromeReading, SpansThatOverlapAtRandomAllArriveWithTheirTimes) {
  std::mt19937 random(6);
  std::string text = R"([{"ph": "i", "ts": 0})";
  std::multiset<std::pair<int64_t, int64_t>> written;
  for (int index = 0; index < 2000; ++index) {
    const auto begin = static_cast<int64_t>(random() % 1000);
    const auto length = static_cast<int64_t>(random() % (index % 2 == 0 ? 3 : 200));
    text += fmt::format(R"(,{{"ph": "X", "cat": "{}", "ts": {}, "dur": {}}})",
                        std::array{"cpu_op", "python_function", "kernel"}[random() % 3], begin, length);
    written.emplace(begin * 1000, (begin + length) * 1000);
  }
  decltype(written) read;
  for (const ImportedSpan& span : Imported::of_bytes(text + "]").spans) read.emplace(span.begin_ns, span.end_ns);
  EXPECT_EQ(read, written);
}

TEST(ChromeReading, NamesThatWereNotEscapedAreTakenAsTheyStand) {
  for (const std::string name : {R"(say "hi")", R"(5" disk)", R"(C:\users\x)", R"(ends\)", "two\nlines\t", R"(")",
                                 R"({"a": "b", "c": ["d"]})", R"(f("x", "y"))", R"(a"b\n)"}) {
    const Imported seen = Imported::of_bytes(fmt::format(
        R"({{"traceEvents": [{{"ph": "X", "name": "{0}", "pid": 1, "ts": 1, "dur": 1, "args": {{"n": 1}}}},
           {{"ph": "X", "name": "next", "pid": 1, "ts": 5, "dur": 1}}], "traceName": "C:\x.json"}})",
        name));
    ASSERT_EQ(seen.spans.size(), 2U) << name;
    EXPECT_EQ(seen.spans[0].name, name);
    EXPECT_TRUE(seen.file_info.complete) << name;
    EXPECT_EQ(seen.file_info.warnings.size(), 1U);
  }
}

TEST(ChromeReading, EscapesAndTheOdditiesOfKinetosValuesAreNoCauseForAWarning) {
  const Imported seen = Imported::of_bytes(R"([{"ph": "X", "name": "\"\u00e9\ud83d\ude00\\\n\ud800", "ts": 1, "dur": 1,
    "args": {"rate": inf, "none": , "list": [ -nan, 1, "\u0000" ], "flag": true,}},])");
  EXPECT_EQ(seen.spans.at(0).name, "\"\u00e9\U0001f600\\\n\ufffd");
  EXPECT_EQ(seen.spans[0].arguments, (std::map<std::string, std::string>{
                                         {"rate", "inf"}, {"list", R"(["-nan", 1, "\u0000"])"}, {"flag", "true"}}));
  EXPECT_TRUE(seen.file_info.complete && seen.file_info.warnings.empty());
}

TEST(ChromeReading, GarbageCostsOnlyTheEventThatItIsIn) {
  const Imported seen =
      Imported::of_bytes(R"([{"ph": "X", "name": "a", "ts": 1, "dur": 1}, {"ph": "X", "ts": @@@, "args": {}},
    {"ph": "X", "name": "timeless"}}, {"ph": "X", "name": "b", "ts": 3, "dur": 1}])");
  EXPECT_EQ(seen.spans.size(), 2U);
  EXPECT_GT(seen.file_info.damaged_bytes, 0U);
  EXPECT_EQ(seen.file_info.dropped.total(), 1U);
}

TEST(ChromeReading, AFileCutAnywhereGivesEachWholeEventAndSaysThatItIsIncomplete) {
  const std::string event = R"({"ph": "X", "name": "a\"\u00e9", "ts": 10.5, "args": {"d": [[1], "x"]}, "dur": 12})";
  const std::string head = R"({"traceEvents": [)";
  const std::string whole = head + event + "," + event + R"(], "baseTimeNanoseconds": 123})";
  for (size_t size = head.size(); size < whole.size(); ++size) {
    const Imported seen = Imported::of_bytes(whole.substr(0, size));
    EXPECT_EQ(seen.spans.size(), std::min<size_t>(2, (size - head.size() + 1) / (event.size() + 1))) << size;
    EXPECT_EQ(seen.start_wall_ns, seen.spans.empty() ? 0 : 10'500) << size;
    EXPECT_FALSE(seen.file_info.complete) << size;
  }
  EXPECT_THROW(Imported::of_bytes(R"({"schemaVersion": 1, "trace)"), Failure);
}

}  // namespace
}  // namespace opscope::tests::chrome_reading
