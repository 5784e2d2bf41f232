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

namespace opscope::trace {

enum class Category : uint8_t { kOperator, kScope };

// The names that torch.profiler uses.
constexpr std::string_view name_of(Category category) {
  return category == Category::kScope ? "user_annotation" : "cpu_op";
}

struct Name {
  static constexpr uint32_t kNoIndex = std::numeric_limits<uint32_t>::max();

  Category category = Category::kOperator;
  std::string text;  // The user's bytes, which need not be UTF-8.
  // Small and unique within the process, so that a sink can cache by it. A name that is seen once has none.
  uint32_t index = kNoIndex;
};

struct Process {
  uint32_t pid = 0;
  std::string name;
};

// Spans on a track nest, and arrive in time order. A thread's spans that do not nest lie on extra lanes.
struct Track {
  uint32_t index = 0;  // Counts from 0 within the process.
  uint32_t tid = 0;
  uint32_t lane = 0;  // 0 is the thread itself.
  std::string name;
};

struct Span {
  const Name& name;
  int64_t begin_ns;
  int64_t end_ns;
  bool cut;  // Its real end was not seen, so it lasted at least this long.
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
  uint64_t self_ns;
  uint64_t min_ns;
  uint64_t max_ns;
  std::vector<std::pair<uint64_t, uint64_t>> durations;  // Nanoseconds, and how many spans took about that long.
};

// Processes arrive one after another. A track is announced before its first use, and every begin gets its end.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void process(const Process& /*process*/) {}
  virtual void track(const Track& /*track*/) {}
  virtual void begin(const Track& /*track*/, const Name& /*name*/, int64_t /*begin_ns*/) {}
  virtual void end(const Track& /*track*/, const Span& /*span*/) {}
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

  uint64_t total() const { return pool_empty + write_failed + max_size + too_deep + damaged + unpaired; }
};

struct DropCause {
  std::string_view key;
  std::string_view meaning;
  uint64_t Dropped::*count;
};

inline constexpr std::array<DropCause, 6> kDropCauses{{
    {"pool_empty", "the buffer ran out", &Dropped::pool_empty},
    {"write_failed", "the file could not be written", &Dropped::write_failed},
    {"max_size", "max_size was reached", &Dropped::max_size},
    {"too_deep", "too many spans were open on one thread", &Dropped::too_deep},
    {"damaged", "the file is damaged", &Dropped::damaged},
    {"unpaired", "stats mode could not keep that many open", &Dropped::unpaired},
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
};

// What one file turned out to hold, and to lack.
struct Report {
  std::string path;
  std::string format;
  uint32_t version = 0;
  uint32_t pid = 0;
  uint64_t size_bytes = 0;
  int64_t duration_ns = 0;
  std::map<std::string, std::string> metadata;

  uint64_t spans = 0;
  uint64_t cut = 0;
  uint64_t threads = 0;
  Dropped dropped;
  uint64_t overwritten = 0;  // Older than the part that a ring or a snapshot keeps.
  std::optional<StepRange> steps;
  uint64_t damaged_bytes = 0;
  uint64_t damaged_chunks = 0;
  bool complete = false;
  bool being_written = false;
  bool has_side_file = false;
  bool has_last_records = false;
  std::vector<InFlight> in_flight;  // Outermost first on each thread.
};

// Called now and then with the share of the work that is done, from 0 to 1.
using Progress = std::function<void(double)>;

}  // namespace opscope::trace
