// Writes CUPTI's records as spans, with the names and argument keys that torch.profiler uses.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "hooks/device/cupti/devices.hpp"
#include "hooks/device/cupti/library.hpp"
#include "hooks/tracks.hpp"
#include "recording/format/clock.hpp"

namespace opscope::hooks::cupti {

// The call that launched a piece of work. All zero if the call is unknown.
struct Origin {
  uint32_t tid = 0;
  uint64_t begin = 0;
};

// The stream on which an awaited event was recorded, and the correlation id of the call that recorded it.
struct EventSource {
  int64_t stream = -1;
  int64_t correlation = -1;
};

class Spans {
 public:
  // `ids_used` is the highest correlation id in the recording so far, and is added to every new id. CUPTI restarts its
  // ids at each attachment, but other tools expect them to be unique in a file.
  Spans(const Driver& driver, uint64_t ids_used);

  uint64_t ids_used() const { return ids_used_; }

  // Call this before each batch of records.
  void read_clock();
  // Whether these times are plausible. CUPTI gives zeros for work that it could not time, and has been known to give
  // nonsense.
  bool is_timed(uint64_t begin, uint64_t end) const;

  void write(const CallRecord& call, std::string_view name);
  void write(const OverheadRecord& overhead);
  void write(const KernelRecord& kernel, Origin origin);
  void write(const CopyRecord& copy, Origin origin);
  void write(const PeerCopyRecord& copy, Origin origin);
  void write(const MemsetRecord& memset, Origin origin);
  void write(const SyncRecord& sync, Origin origin, uint32_t ordinal, EventSource source);

 private:
  struct Description {
    std::string arguments;
    bool is_interned;
  };

  template <typename Record>
  tracks::Span span_of(tracks::SpanKind kind, const Record& record, Origin origin);
  uint64_t stored_id(uint32_t correlation);
  template <typename Record>
  void write_work(tracks::Span span, const Record& record);
  template <typename Record>
  void write_transfer(tracks::SpanKind kind, const std::string& name, const Record& record, Origin origin);
  // Adds `common_` and `own_` to the span, and empties them.
  void put(tracks::Span span);

  double to_ns(uint64_t ticks) const { return static_cast<double>(ticks) * ns_per_tick_; }
  const std::optional<Device>& device(uint32_t ordinal);
  tracks::NameId track(uint32_t ordinal, int32_t stream);
  const std::string& demangled(const char* name);
  const Description& description_of(const KernelRecord& kernel);

  const Driver& driver_;
  const uint64_t id_offset_;
  uint64_t ids_used_;
  recording::ClockSnapshot start_ = recording::take_clock_snapshot();
  recording::Ticks now_ = 0;
  double ns_per_tick_ = 1;
  tracks::Arguments common_;
  tracks::Arguments own_;
  std::string key_;
  std::map<uint32_t, std::optional<Device>> devices_;
  // Caches, which are emptied when they grow large.
  std::map<std::pair<uint32_t, int32_t>, tracks::NameId> tracks_;
  std::unordered_map<std::string, std::string> names_;
  std::unordered_map<std::string, Description> descriptions_;
};

}  // namespace opscope::hooks::cupti
