// The model that every reader produces and every analysis and exporter consumes: a stream of paired spans on named
// tracks, with times in nanoseconds from the start of the trace. A stream is read on one thread.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/details.hpp"
#include "trace/model/ending.hpp"

namespace opscope::trace {

enum class Category : uint8_t {
  kOperator,
  kScope,
  kDeviceOperator,  // An operator's time on a stream, between two events.
  kKernel,
  kCopy,
  kMemset,
  kSync,
  kDeviceScope,
  kRuntimeCall,
  kDriverCall,
  kOverhead,  // The device profiler's own work.
  kPython,
  kGarbageCollection,
  kOther,
};

// The names that torch.profiler uses, where it has one.
inline constexpr std::array<std::string_view, 14> kCategoryNames{"cpu_op",       "user_annotation",
                                                                 "device_op",    "kernel",
                                                                 "gpu_memcpy",   "gpu_memset",
                                                                 "cuda_sync",    "gpu_user_annotation",
                                                                 "cuda_runtime", "cuda_driver",
                                                                 "overhead",     "python_function",
                                                                 "gc",           "other"};

constexpr std::string_view name_of(Category category) { return kCategoryNames[static_cast<size_t>(category)]; }

// Whether the device is busy for the length of such a span.
constexpr bool is_device_work(Category category) {
  return category >= Category::kDeviceOperator && category <= Category::kMemset;
}

// Whether it is a call of the device's runtime or driver.
constexpr bool is_device_call(Category category) {
  return category == Category::kRuntimeCall || category == Category::kDriverCall;
}

struct Name {
  static constexpr uint32_t kNoIndex = std::numeric_limits<uint32_t>::max();

  Category category = Category::kOperator;
  std::string text;  // The user's bytes, which need not be UTF-8.
  // Small and unique within the process, so that a sink can cache by it. A name that is seen once has none.
  uint32_t index = kNoIndex;
  std::string other_category{};  // With kOther, what its source called the category.

  std::string_view category_text() const { return other_category.empty() ? name_of(category) : other_category; }
};

struct Process {
  uint32_t pid = 0;
  std::string name;
  std::optional<uint32_t> rank{};
  uint32_t world_size = 0;  // 0 if unknown.
  std::string host{};
};

// Spans on a track nest, and arrive in time order. Spans of a thread or stream that do not nest lie on extra lanes.
struct Track {
  enum class Kind : uint8_t { kThread, kStream, kOther };

  uint32_t index = 0;  // Counts from 0 within the process.
  uint32_t tid = 0;    // Of a thread.
  uint32_t lane = 0;   // 0 is the thread or stream itself.
  std::string name;    // A stream's is as in "cuda:0 stream 7".
  Kind kind = Kind::kThread;
  uint32_t device = 0;
  int64_t stream = 0;
};

struct Span {
  const Name& name;
  int64_t begin_ns;
  int64_t end_ns;
  bool cut;  // Its real end was not seen, so it lasted at least this long.
  const Details& details = kNoDetails;
};

// One end of an arrow between two spans, other than a launch. Either end may be missing from a trace.
struct Flow {
  std::string_view name;  // "fwdbwd" leads from a forward operator to its backward one.
  uint64_t id;            // Unique within the process and the name.
  bool starts;
  int64_t ns;
};

// Memory that was allocated, or with negative bytes, freed.
struct Allocation {
  std::string_view device;  // "cpu", or as in "cuda:0".
  int64_t ns;
  uint64_t address;
  int64_t bytes;
  int64_t live_bytes;          // On the device, afterwards.
  int64_t reserved_bytes;      // By its caching allocator, or 0.
  bool follows_pause = false;  // The recording was off just before, so frees may have gone unseen.
};

// A value of a quantity that changes with time.
struct CounterValue {
  std::string_view counter;
  std::string_view unit;  // "bytes", "%" or "".
  int64_t ns;
  double value;
};

// A stretch of a track in which records were lost.
struct Gap {
  int64_t begin_ns;
  int64_t end_ns;
};

// All that is left of the spans of one name, in a recording that keeps only totals.
struct Totals {
  const Name& name;
  uint64_t count;
  uint64_t cut;
  uint64_t total_ns;
  uint64_t sum_ns;
  uint64_t self_ns;  // 0 in a sampled recording.
  uint64_t min_ns;
  uint64_t max_ns;
  std::vector<std::pair<uint64_t, uint64_t>> durations;  // Nanoseconds, and how many spans took about that long.
  double share = 1;                                      // Of the calls that ran, which these figures are from.
};

// Processes arrive one after another. A track is announced before its first use, and every begin gets its end. A
// span's name and details last from its begin to its end. Tracks may come one after another or mixed, but a launch
// comes before the work that it launched. Samples come in any order.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void process(const Process& /*process*/) {}
  virtual void track(const Track& /*track*/) {}
  virtual void begin(const Track& /*track*/, const Name& /*name*/, int64_t /*begin_ns*/, const Details& /*details*/) {}
  virtual void end(const Track& /*track*/, const Span& /*span*/) {}
  // These three happen in the track's innermost open span. A launch and a flow always have one.
  virtual void launch(const Track& /*track*/, const Launch& /*launch*/) {}
  virtual void flow(const Track& /*track*/, const Flow& /*flow*/) {}
  virtual void allocation(const Track& /*track*/, const Allocation& /*allocation*/) {}
  virtual void instant(const Track& /*track*/, const Name& /*name*/, int64_t /*ns*/, const Details& /*details*/) {}
  virtual void counter(const CounterValue& /*sample*/) {}
  virtual void gap(const Track& /*track*/, const Gap& /*gap*/) {}
  virtual void step(uint64_t /*number*/, int64_t /*begin_ns*/) {}
  virtual void totals(const Totals& /*totals*/) {}
};

// Spans that ran and are not in the stream, by cause.
struct Dropped {
  uint64_t pool_empty = 0;
  uint64_t write_failed = 0;
  uint64_t max_size = 0;
  uint64_t too_deep = 0;
  uint64_t damaged = 0;
  uint64_t unpaired = 0;
  uint64_t by_tracer = 0;
  uint64_t before_export = 0;

  uint64_t total() const {
    return pool_empty + write_failed + max_size + too_deep + damaged + unpaired + by_tracer + before_export;
  }
};

struct DropCause {
  std::string_view key;
  std::string_view meaning;
  uint64_t Dropped::*count;
};

inline constexpr std::array<DropCause, 8> kDropCauses{{
    {"pool_empty", "the buffer ran out", &Dropped::pool_empty},
    {"write_failed", "the file could not be written", &Dropped::write_failed},
    {"max_size", "max_size was reached (by default, a tenth of the free disk space)", &Dropped::max_size},
    {"too_deep", "too many spans were open on one thread", &Dropped::too_deep},
    {"damaged", "the file is damaged", &Dropped::damaged},
    {"unpaired", "stats mode could not keep that many open", &Dropped::unpaired},
    {"by_tracer", "a device tracer could not keep or time them", &Dropped::by_tracer},
    {"before_export", "the trace that it was exported from lacked them", &Dropped::before_export},
}};

struct InFlight {
  uint32_t tid;
  std::string thread_name;
  std::string name;
  uint64_t open_ns;  // How long it had been open at the last moment that the file knows of.
};

struct StepRange {
  uint64_t first;
  uint64_t last;
};

struct StepMark {
  uint64_t number;
  int64_t begin_ns;
};

// The part of a trace to read. A negative time counts back from the end. Spans are cut at its edges.
struct Selection {
  std::optional<int64_t> from_ns;
  std::optional<int64_t> to_ns;
  std::optional<StepRange> steps;
};

// A stretch of time, up to but without its end.
struct Window {
  static constexpr int64_t kNoEnd = std::numeric_limits<int64_t>::max();

  int64_t from_ns = 0;
  int64_t to_ns = kNoEnd;

  bool is_everything() const { return from_ns <= 0 && to_ns == kNoEnd; }
  bool holds(int64_t ns) const { return ns >= from_ns && ns < to_ns; }
};

// What one file turned out to hold, and to lack.
struct FileInfo {
  std::string path;
  std::string format;
  uint32_t version = 0;
  uint32_t pid = 0;
  uint64_t size_bytes = 0;
  int64_t duration_ns = 0;
  std::map<std::string, std::string> metadata;
  std::map<uint32_t, std::vector<Argument>> devices;  // Their properties, under torch.profiler's keys.
  std::vector<std::string> warnings;                  // What else makes the result doubtful, without the path.
  std::string why_incomplete;                         // Where the ending does not explain it.
  // Inputs that look like traces and were not read, each as a path, a colon and the reason. Only a trace's first report
  // has them.
  std::vector<std::string> unread;
  std::map<std::string, uint64_t> limit_hits;  // By the keys of limit_hits.hpp.
  bool limit_hits_are_exact = true;            // If not, the job died or still runs, and there may be more.

  std::optional<double> sample;  // The share of operator calls that were recorded, unless all were.
  uint64_t spans = 0;
  uint64_t cut = 0;
  uint64_t threads = 0;
  Dropped dropped;
  uint64_t overwritten = 0;  // Older than the part that a ring or a snapshot keeps.
  std::optional<StepRange> steps;
  uint64_t damaged_bytes = 0;
  uint64_t damaged_chunks = 0;
  Ending ending;
  bool complete = false;
  bool being_written = false;
  bool has_live_file = false;
  bool has_last_records = false;
  std::vector<InFlight> in_flight;  // Outermost first on each thread.

  bool is_damaged() const { return damaged_bytes > 0 || damaged_chunks > 0; }
};

// Called now and then with the share of the work that is done, from 0 to 1.
using Progress = std::function<void(double)>;

}  // namespace opscope::trace
