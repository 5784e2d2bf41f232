// One sequence of CUDA calls, written once as CUPTI's records and once as Kineto's JSON, has the same dependencies.
#include <thread>

#include "hooks/device/cupti/spans.hpp"
#include "importers/open.hpp"
#include "recording/format/collective_record.hpp"
#include "recording/write/gate.hpp"
#include "recording/write/thread_names.hpp"
#include "tests/support/event_log.hpp"
#include "tests/support/recordings.hpp"
#include "tests/support/rules.hpp"

namespace opscope::tests {
namespace {

using hooks::cupti::SyncType;

// A call and the record that it leaves on device 1, if any. Calls are numbered from 1, which is their correlation id.
struct CudaCall {
  std::string name;
  std::string expected;  // From CUDA's documentation of the call. Empty if it creates no dependency.
  std::string sync_name{};
  SyncType sync{};
  std::string copy_name{};
  hooks::cupti::Route route{};
  int32_t stream = -1;
  hooks::cupti::EventSource source{};
};

CudaCall syncing(std::string name, std::string expected, SyncType type, int32_t stream,
                 hooks::cupti::EventSource source = {}) {
  const std::array names{"", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"};
  return {std::move(name), std::move(expected), names.at(static_cast<size_t>(type)), type, "", {}, stream, source};
}

CudaCall copying(std::string name, std::string expected, std::string copy, uint8_t direction, uint8_t from,
                 uint8_t to) {
  CudaCall call{std::move(name), std::move(expected), "", {}, "Memcpy " + std::move(copy), {}, 7};
  call.route.direction = direction;
  call.route.from_memory = from;
  call.route.to_memory = to;
  return call;
}

std::vector<CudaCall> cuda_calls() {
  return {
      {"cudaEventRecord", "records event 1"},
      syncing("cudaStreamWaitEvent", "stream 1:20 waits for event 1 of stream 7", SyncType::kStreamWaitsForEvent, 20,
              {7, 1}),
      syncing("cudaEventQuery", "", SyncType::kEvent, -1, {7, 1}),
      syncing("cudaEventSynchronize", "host waits for event 1 of stream 7", SyncType::kEvent, -1, {7, 1}),
      syncing("cudaEventSynchronize", "host waits for event ? of stream ?", SyncType::kEvent, -1),
      syncing("cudaStreamSynchronize", "host waits for stream 1:20", SyncType::kStream, 20),
      syncing("cudaDeviceSynchronize", "host waits for device 1", SyncType::kContext, -1),
      syncing("cudaFree", "host waits for device 1", SyncType::kContext, -1),
      {"cudaStreamWaitEvent", "stream ? waits for event ? of stream ?"},
      {"hipStreamSynchronize", "host waits for stream ?:?"},
      {"cuCtxSynchronize", "host waits for device ?"},
      {"cudaLaunchKernel", ""},
      {"cudaGraphAddEventRecordNode", ""},
      copying("cudaMemcpyAsync", "host waits for a copy on stream 1:7", "DtoH (Device -> Pageable)", 2, 3, 1),
      copying("cudaMemcpyAsync", "", "DtoH (Device -> Pinned)", 2, 3, 2),
      copying("cudaMemcpy", "host waits for a copy on stream 1:7", "HtoD (Pinned -> Device)", 1, 2, 3),
      copying("cudaMemcpy", "", "DtoD (Device -> Device)", 8, 3, 3),
  };
}

std::vector<std::string> expected_dependencies() {
  std::vector<std::string> texts;
  for (const CudaCall& call : cuda_calls()) {
    if (!call.expected.empty()) texts.push_back(call.name + ": " + call.expected);
  }
  return texts;
}

class Dependencies : public RecordingTest {
 protected:
  EventLog read_file(const trace::Window& window = {}) const {
    trace::Trace trace = importers::open_trace({path_});
    check_rules(trace);
    EventLog log;
    trace.read(log, {}, window);
    return log;
  }

  void write_json(const std::string& events) const {
    ASSERT_TRUE(File(path_, O_WRONLY | O_CREAT).write("{\"traceEvents\": [" + events + "{}]}"));
  }

  static std::string json_span(std::string_view category, std::string_view name, int tid, int begin_us, int length_us,
                               const std::string& arguments) {
    return fmt::format(
        R"({{"ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {}, "ts": {}, "dur": {}, "args": {{{}}}}},)",
        category, name, tid == kThread ? 500 : 1, tid, begin_us, length_us, arguments);
  }

  static constexpr int kThread = 500;
};

TEST_F(Dependencies, ComeFromCuptisRecords) {
  recording::RecorderSettings settings;
  settings.has_channel = true;
  start(settings);
  hooks::cupti::Driver no_gpu;
  no_gpu.get_device = [](int* /*device*/, int /*ordinal*/) -> hooks::cupti::Status { return 1; };
  hooks::cupti::Spans spans(no_gpu, 0);
  uint32_t id = 0;
  for (const CudaCall& call : cuda_calls()) {
    const Operator op("op");
    const hooks::cupti::Origin origin{recording::current_tid(), recording::read_ticks()};
    std::this_thread::sleep_for(std::chrono::microseconds(10));
    const uint64_t end = recording::read_ticks();
    spans.read_clock();
    spans.write({hooks::cupti::Kind::kRuntimeCall, 0, origin.begin, end, 0, origin.tid, ++id, 0}, call.name);
    if (!call.sync_name.empty()) {
      spans.write({hooks::cupti::Kind::kSync, call.sync, origin.begin, end, id, 1, call.stream, 9}, origin, 1,
                  call.source);
    }
    if (call.copy_name.empty()) continue;
    hooks::cupti::CopyRecord copy{};
    std::tie(copy.route, copy.begin, copy.end, copy.correlation) = std::tie(call.route, origin.begin, end, id);
    copy.place = {1, 1, 7};
    spans.write(copy, origin);
  }
  recorder_.reset();
  EXPECT_EQ(read_file().texts_of("dependency"), expected_dependencies());
}

TEST_F(Dependencies, ComeFromKinetosJson) {
  std::string events;
  int id = 0;
  for (const CudaCall& call : cuda_calls()) {
    const std::string correlation = fmt::format(R"("correlation": {})", ++id);
    events += json_span("cuda_runtime", call.name, kThread, 100 * id, 50, correlation);
    if (call.sync_name.empty() && call.copy_name.empty()) continue;
    events += json_span(
        call.copy_name.empty() ? "cuda_sync" : "gpu_memcpy", call.sync_name + call.copy_name, call.stream, 100 * id + 1,
        40,
        fmt::format(R"({}, "device": 1, "stream": {}, "wait_on_stream": {}, "wait_on_cuda_event_record_corr_id": {})",
                    correlation, call.stream, call.source.stream, call.source.correlation));
  }
  write_json(events);
  EXPECT_EQ(read_file().texts_of("dependency"), expected_dependencies());
}

TEST_F(Dependencies, ASyncTakesEffectAtItsEndAndOnlyOnceForNestedCalls) {
  write_json(json_span("cuda_runtime", "cudaDeviceSynchronize", kThread, 0, 50, R"("correlation": 1)") +
             json_span("cuda_driver", "cuCtxSynchronize", kThread, 5, 40, R"("correlation": 2)") +
             json_span("cpu_op", "later", kThread, 60, 10, ""));
  const std::vector<std::string> one{"cudaDeviceSynchronize: host waits for device ?"};
  EXPECT_EQ(read_file().texts_of("dependency"), one);
  EXPECT_EQ(read_file({49'000, 51'000}).texts_of("dependency"), one);
  EXPECT_TRUE(read_file({0, 49'000}).texts_of("dependency").empty());
  EXPECT_TRUE(read_file({50'000, 55'000}).texts_of("span").empty());
}

TEST_F(Dependencies, ARecordedCollectiveIsJoinedByItsOwnSpanAndNotByThoseInsideIt) {
  start();
  {
    const Operator collective("gloo:all_reduce");
    const std::string description = std::string(bytes_of(recording::CollectiveRecord{1, 8, 0, 0, 2, 0})) + "allreduce";
    recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t /*epoch*/) {
      writer.describe_bytes(recording::RecordKind::kCollective, description);
    });
    run_operators("inner", 1);
  }
  recorder_.reset();
  EXPECT_EQ(read_file().texts_of("dependency"), std::vector<std::string>{"gloo:all_reduce: joins allreduce"});
}

TEST_F(Dependencies, AKinetoCollectiveIsJoinedByItsKernel) {
  write_json(
      json_span("cpu_op", "record_param_comms", kThread, 0, 50, R"("Collective name": "allreduce")") +
      json_span("cuda_runtime", "cudaLaunchKernel", kThread, 10, 5, R"("correlation": 1)") +
      json_span("kernel", "ncclDevKernel_AllReduce", 7, 60, 100, R"("correlation": 1, "device": 1, "stream": 7)"));
  EXPECT_EQ(read_file().texts_of("dependency"), std::vector<std::string>{"ncclDevKernel_AllReduce: joins allreduce"});
}

}  // namespace
}  // namespace opscope::tests
