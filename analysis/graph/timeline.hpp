// What one process did, in the form that a replay reads: for each thread an unbroken row of pieces, and for each stream
// its work. Sources send their tracks one after another, and a replay needs them side by side, so they go on tapes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/graph/places.hpp"
#include "analysis/kernels/kernel_names.hpp"
#include "analysis/summary/flops.hpp"
#include "base/tape.hpp"
#include "trace/ranks/collective_log.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// A pause of this length gets a place of its own, and may be a wait.
inline constexpr int64_t kPossibleWaitNs = 100'000;

// A stretch of one thread's time at one place. It begins where the one before ended.
struct Piece {
  static constexpr int kLengthBits = 42;

  uint64_t length_ns : kLengthBits;
  uint64_t place : Places::kIdBits;
  uint64_t launches : 1;
  uint64_t has_call : 1;    // The thread's next DeviceRequest belongs to it.
  uint64_t is_issuing : 1;  // It lies between two launches that follow each other quickly.
};

// What a call of the device's runtime asked for.
struct DeviceRequest {
  enum class Kind : uint8_t { kRecordEvent, kMakeStreamWait, kWaitForDevice, kWaitForStream, kWaitForEvent };
  static constexpr int64_t kUnknown = -1;

  Kind kind;
  int64_t stream = kUnknown;  // The stream that waits, or that the host waits for.
  int64_t event_stream = kUnknown;
  uint64_t event = 0;
};

struct ThreadTape {
  uint32_t track = 0;
  uint32_t tid = 0;
  bool has_step_spans = false;
  int64_t forward_ns = 0;  // In ATen operators outside the backward pass.
  int64_t backward_ns = 0;
  int64_t backend_ns = 0;  // In the scopes in which a backend such as gloo runs collectives.
  Tape<Piece> pieces{};
  Tape<DeviceRequest> requests{};
};

struct WorkItem {
  int64_t begin_ns;
  int64_t end_ns;
  int64_t launch_ns;
  uint32_t tid;  // The thread that launched it, or 0 if that is unknown.
  uint32_t track;
  TextId name;
  uint16_t tags;
  Activity activity;
};

struct StreamTape {
  // Collectives that the host's backend runs, such as gloo's, form one stream with this id.
  static constexpr int64_t kHostCollectives = -2;

  uint32_t device = 0;
  int64_t stream = 0;
  bool has_launches = false;
  std::vector<Tape<WorkItem>> lanes{};
};

// A scope that does not nest with its thread's other spans, because it belongs to one of several asyncio tasks.
struct LooseScope {
  trace::Window window;
  uint32_t tid;
  TextId name;
};

// All calls of one matrix product with the same sizes.
struct Product {
  std::string text;  // As in "aten::mm [8, 16], [16, 32]".
  std::string dtype;
  Work work{};  // Of one call.
  uint64_t calls = 0;
  uint64_t device_ns = 0;
};

// The time in which a DataLoader's workers fetched data.
struct Workers {
  std::vector<trace::Samples> samples;
  std::vector<SampledTimes> fetching;  // One for each of `samples`.
  std::vector<double> shares;          // The same: its share of all the fetching.
  double count = 0;                    // How many worked at a time.
  double busy_share = 0;
};

struct Timeline {
  size_t process = 0;
  std::optional<uint32_t> rank;
  trace::Steps steps;
  trace::Samples samples;
  trace::FileInfo file_info;

  Places places;
  std::map<std::string, std::string, std::less<>> module_classes;  // By path.
  TapeStore store{4 << 20};
  std::vector<ThreadTape> threads;
  std::vector<StreamTape> streams;
  Tape<LooseScope> loose_scopes;
  std::vector<trace::Window> collections;  // Python's garbage collections, in order.
  trace::CollectiveLog collectives;
  std::vector<Product> products{Product{}};
  Workers workers;

  uint64_t loader_calls = 0;  // Of a DataLoader with workers, in the steady steps.
  uint64_t loader_waits = 0;
  int64_t loader_wait_ns = 0;
  int64_t lost_ns = 0;  // The time of the steady steps whose records were dropped, on the track that lost most.
  bool steps_take_turns = false;  // Several steps are open on one thread at a time.
  bool has_device_work = false;
  bool has_device_calls = false;
  bool has_wait_calls = false;  // It has calls that make a stream wait.
  bool names_events = false;    // It says which stream waits for which event.

  trace::Window steady_window() const;
};

// A call of a DataLoader with workers has waited for them if one of its pauses is this long.
inline constexpr int64_t kLoaderWaitNs = 1'000'000;

// `steps` must have a steady step.
void read_timeline(trace::Trace& trace, size_t process, trace::Steps steps, const trace::Progress& progress,
                   Timeline& timeline);

}  // namespace opscope::analysis
