// What a read learns about a file besides its events: what the file holds, and what is missing from it and why.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/details.hpp"
#include "trace/model/ending.hpp"
#include "trace/model/samples.hpp"
#include "trace/model/window.hpp"

namespace opscope::trace {

// Counts the spans that ran but are missing from the trace, by cause.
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

// A span that was still open when the recording ended.
struct InFlight {
  uint32_t tid;
  std::string thread_name;
  std::string name;
  uint64_t open_ns;  // How long it had been open at the last moment that the file knows of.
};

struct FileInfo {
  std::string path;
  std::string format;
  uint32_t version = 0;
  uint32_t pid = 0;
  uint64_t size_bytes = 0;
  int64_t duration_ns = 0;
  std::map<std::string, std::string> metadata;
  std::map<uint32_t, std::vector<Argument>> devices;  // Their properties, under torch.profiler's keys.
  std::vector<std::string> warnings;                  // Other reasons to doubt the result. They omit the path.
  std::string why_incomplete;                         // Set if `ending` does not explain it.
  // Inputs that look like traces but were not read, each as "path: reason". Only a trace's first FileInfo has them.
  std::vector<std::string> unread;
  std::map<std::string, uint64_t> limit_hits;  // By the keys of limit_hits.hpp.
  bool limit_hits_are_exact = true;            // False if the job died or still runs: there may be more.

  std::optional<double> sample;  // The share of operator calls that were recorded. Unset if all were.
  uint64_t spans = 0;
  uint64_t cut = 0;
  uint64_t threads = 0;
  Dropped dropped;
  uint64_t overwritten = 0;  // Spans that were too old for the ring or the snapshot to keep.
  std::optional<StepRange> steps;
  uint64_t damaged_bytes = 0;
  uint64_t damaged_chunks = 0;
  Ending ending;
  bool complete = false;
  bool being_written = false;
  bool has_live_file = false;
  bool has_last_records = false;
  std::vector<InFlight> in_flight;  // Outermost first on each thread.
  // One sample of each thread, from the last moment. Set if the job died or still runs, and for a snapshot.
  std::shared_ptr<const Samples> last_samples;
  uint64_t last_resident_bytes = 0;  // The latest value in the part that was read, or 0.
  uint32_t tracks = 0;               // Of a recording: a bound on the indices of its tracks.

  bool is_damaged() const { return damaged_bytes > 0 || damaged_chunks > 0; }
};

}  // namespace opscope::trace
