// The events that every source produces, and that every analysis and exporter consumes: spans on named tracks, and what
// happens in and beside them. Times are nanoseconds from the start of the trace.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/dependencies.hpp"
#include "trace/model/details.hpp"
#include "trace/model/file_info.hpp"
#include "trace/model/window.hpp"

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

// Indexed by Category. Where torch.profiler has a name for a category, this is that name.
inline constexpr std::array<std::string_view, 14> kCategoryNames{"cpu_op",       "user_annotation",
                                                                 "device_op",    "kernel",
                                                                 "gpu_memcpy",   "gpu_memset",
                                                                 "cuda_sync",    "gpu_user_annotation",
                                                                 "cuda_runtime", "cuda_driver",
                                                                 "overhead",     "python_function",
                                                                 "gc",           "other"};

constexpr std::string_view name_of(Category category) { return kCategoryNames[static_cast<size_t>(category)]; }

// Whether the device is busy during a span of this category.
constexpr bool is_device_work(Category category) {
  return category >= Category::kDeviceOperator && category <= Category::kMemset;
}

// Whether a span of this category is a call of the device's runtime or driver.
constexpr bool is_device_call(Category category) {
  return category == Category::kRuntimeCall || category == Category::kDriverCall;
}

struct Name {
  static constexpr uint32_t kNoIndex = std::numeric_limits<uint32_t>::max();

  Category category = Category::kOperator;
  std::string text;  // The user's bytes, which need not be UTF-8.
  // Small and unique within the process, so that a sink can cache by it. A name that is not reused has kNoIndex.
  uint32_t index = kNoIndex;
  std::string other_category{};  // With kOther, the category as the input file spells it.

  std::string_view category_text() const { return other_category.empty() ? name_of(category) : other_category; }
};

struct Process {
  uint32_t pid = 0;
  std::string name;
  std::optional<uint32_t> rank{};
  uint32_t world_size = 0;  // 0 if unknown.
  std::string host{};
  std::optional<uint32_t> parent_pid{};  // Set if it records because its parent does.
};

// Spans on a track nest, and arrive in time order. Spans of a thread or stream that do not nest lie on extra lanes.
struct Track {
  enum class Kind : uint8_t { kThread, kStream, kOther };

  uint32_t index = 0;  // Counts from 0 within the process.
  uint32_t tid = 0;    // Set for a thread.
  uint32_t lane = 0;   // 0 is the thread or stream itself.
  std::string name;    // For a stream, like "cuda:0 stream 7".
  Kind kind = Kind::kThread;
  uint32_t device = 0;
  int64_t stream = 0;
};

struct Span {
  const Name& name;
  int64_t begin_ns;
  int64_t end_ns;
  bool cut;  // Its real begin or end was not seen, so it lasted at least this long.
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
  int64_t live_bytes;            // Allocated on the device after this change.
  int64_t reserved_bytes;        // Held by the device's caching allocator, or 0.
  bool follows_pause = false;    // The recording was off just before, so frees may have gone unseen.
  const Frame* stack = nullptr;  // A recording has it for large allocations, even without `stacks`.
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

// The figures for all spans of one name. A recording in stats mode has these in place of spans.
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
  double share = 1;                                      // The share of the calls that these figures cover.
};

struct StepMark {
  uint64_t number;
  int64_t begin_ns;
  bool is_skipped = false;  // The step was not recorded. Its mark only ends the step before it.
};

// Receives the events of a read. Every source keeps to these rules:
// - Processes arrive one after another, and a track is announced before its first use.
// - Every begin gets its end. A span's name and details stay valid from its begin to its end.
// - Tracks may arrive one after another or interleaved, but all of the threads' spans arrive before any device work.
// - Counter values arrive in any order.
//
// No method has a default, so a new kind of event does not compile until every class that passes events on handles it.
// To use events, derive from Consumer. To watch or change some and pass all of them on, derive from Filter.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void process(const Process& process) = 0;
  virtual void track(const Track& track) = 0;
  virtual void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) = 0;
  virtual void end(const Track& track, const Span& span) = 0;
  // These four happen in the track's innermost open span. Only an allocation and a WorksFor can happen outside any
  // span.
  virtual void launch(const Track& track, const Launch& launch) = 0;
  virtual void dependency(const Track& track, const Dependency& dependency) = 0;
  virtual void flow(const Track& track, const Flow& flow) = 0;
  virtual void allocation(const Track& track, const Allocation& allocation) = 0;
  virtual void instant(const Track& track, const Name& name, int64_t ns, const Details& details) = 0;
  virtual void counter(const CounterValue& value) = 0;
  virtual void gap(const Track& track, const Gap& gap) = 0;
  virtual void step(uint64_t number, int64_t begin_ns) = 0;
  virtual void totals(const Totals& totals) = 0;
};

// The last sink in a chain. It ignores the events whose methods it does not override, so it must not pass events on.
class Consumer : public Sink {
 public:
  void process(const Process& /*process*/) override {}
  void track(const Track& /*track*/) override {}
  void begin(const Track& /*track*/, const Name& /*name*/, int64_t /*begin_ns*/, const Details& /*details*/) override {}
  void end(const Track& /*track*/, const Span& /*span*/) override {}
  void launch(const Track& /*track*/, const Launch& /*launch*/) override {}
  void dependency(const Track& /*track*/, const Dependency& /*dependency*/) override {}
  void flow(const Track& /*track*/, const Flow& /*flow*/) override {}
  void allocation(const Track& /*track*/, const Allocation& /*allocation*/) override {}
  void instant(const Track& /*track*/, const Name& /*name*/, int64_t /*ns*/, const Details& /*details*/) override {}
  void counter(const CounterValue& /*value*/) override {}
  void gap(const Track& /*track*/, const Gap& /*gap*/) override {}
  void step(uint64_t /*number*/, int64_t /*begin_ns*/) override {}
  void totals(const Totals& /*totals*/) override {}
};

// Called now and then with the share of the work that is done, from 0 to 1.
using Progress = std::function<void(double)>;

// Returns the Progress of one of several equal parts of the work. `whole` may be empty, and must outlive the result.
inline Progress part_of(const Progress& whole, size_t index, size_t parts) {
  return [&whole, index, parts](double done) {
    if (whole) whole((static_cast<double>(index) + done) / static_cast<double>(parts));
  };
}

}  // namespace opscope::trace
