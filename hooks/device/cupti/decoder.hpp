// Decodes CUPTI's buffers, and joins each piece of device work to the call that launched it, by their correlation id.
//
// Buffers arrive late and in any order. So the decoder remembers recent calls, and holds work back until its call
// arrives. Both are bounded, and work whose call never arrives is written without one.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <variant>

#include "hooks/device/cupti/buffers.hpp"
#include "hooks/device/cupti/captures.hpp"
#include "hooks/device/cupti/clock.hpp"
#include "hooks/device/cupti/plan.hpp"
#include "hooks/device/cupti/spans.hpp"

namespace opscope::hooks::cupti {

// A map that keeps at least its latest kSize entries, and at most twice as many.
template <typename Map, size_t kSize>
struct Recent {
  void put(const typename Map::key_type& key, const typename Map::mapped_type& value) {
    if (newer.size() >= kSize) {
      older.swap(newer);
      newer.clear();
    }
    newer.insert_or_assign(key, value);
  }

  const typename Map::mapped_type* find(const typename Map::key_type& key) const {
    if (const auto found = newer.find(key); found != newer.end()) return &found->second;
    const auto found = older.find(key);
    return found != older.end() ? &found->second : nullptr;
  }

  Map newer;
  Map older;
};

class Decoder {
 public:
  // CUDA calls from the thread that constructs the Decoder are opscope's own, and are not recorded.
  Decoder(const Plan& plan, ClockSource clock);

  // Decodes the buffers and writes their spans. Work that has waited too long for its call is written without it. With
  // `is_last`, all waiting work is written.
  void read(std::span<const Buffer> buffers, bool is_last);

  uint64_t ids_used() const { return spans_.ids_used(); }
  bool lacks_queue_times() const { return lacks_queue_times_; }
  bool has_seen_own_call() const { return has_seen_own_call_; }
  bool has_seen_work() const { return has_seen_work_; }
  bool has_seen_graph_launch() const { return has_seen_graph_launch_; }
  // Launches without any work suggest a capture that began before tracing did.
  bool may_be_capturing() const { return captures_.is_any_open() || (has_seen_launch_ && !has_seen_work_); }
  // There were launches, but no record of any work, and no capture to explain that.
  bool lacks_all_work() const {
    return (has_seen_launch_ || has_seen_work_) && !has_work_record_ && !has_seen_capture_;
  }

 private:
  using Work = std::variant<KernelRecord, CopyRecord, PeerCopyRecord, MemsetRecord, SyncRecord>;
  struct Waiting {
    Work work;
    int64_t since_ns;
  };
  using EventKey = std::tuple<uint32_t, uint32_t, uint32_t>;                  // Context, event, correlation.
  using Origins = Recent<std::unordered_map<uint32_t, CallRecord>, 1 << 15>;  // By correlation id.

  // Reads a record, and converts its times to ticks.
  template <typename Record>
  Record read_timed(const void* bytes) const;
  Origins& origins_of(bool graphs);
  void note_timing(bool is_timed);
  void warn_of_graph_ids() const;
  const CallType* type_of(const CallRecord& call) const;
  void remember(Kind kind, const void* record);
  void remember(const CallRecord& call);
  void take(Kind kind, const void* record);
  void take(const CallRecord& call);
  template <typename Record>
  void take_work(const Record& record);
  template <typename Record>
  bool try_write(const Record& record, int64_t waited_ns);
  bool try_write(const SyncRecord& sync, int64_t waited_ns);
  bool try_write(const Waiting& waiting, bool is_overdue);
  EventSource source_of(const SyncRecord& sync) const;

  const Plan& plan_;
  const uint32_t own_tid_;
  Clock clock_;
  Spans spans_;
  int64_t now_ns_ = 0;
  bool is_last_ = false;
  Origins origins_;
  Origins graph_origins_;  // Used only if this CUPTI's ids for graphs cannot be trusted.
  Recent<std::map<EventKey, uint32_t>, 1 << 13> event_streams_;
  Recent<std::unordered_map<uint32_t, uint32_t>, 1 << 10> context_devices_;
  std::deque<Waiting> waiting_work_;
  // Syncs have their own queue, so that they cannot push work out of the other one. A query of a finished event also
  // makes a sync record, and its call never arrives.
  std::deque<Waiting> waiting_syncs_;
  uint64_t untimed_in_a_row_ = 0;
  Captures captures_;
  bool has_seen_own_call_ = false;
  bool has_seen_launch_ = false;
  bool has_seen_graph_launch_ = false;
  bool has_seen_capture_ = false;
  bool has_seen_work_ = false;  // A graph's launch counts.
  bool has_work_record_ = false;
  bool lacks_queue_times_ = false;
  bool has_warned_of_graph_ids_ = false;
};

}  // namespace opscope::hooks::cupti
