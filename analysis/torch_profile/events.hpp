// The events of a profile, nested and added up by torch.profiler's rules, which differ from those of `summary`:
//
// - Spans nest by their times alone. One that ends on another thread, or never, is asynchronous: it is in no tree.
// - A span whose only child has the same name counts as one call.
// - Device work belongs to the operator that launched it, and not to the runtime call in between.
// - An allocation outside every span is an event named [memory].
#pragma once

#include <limits>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/torch_profile/view.hpp"
#include "base/interner.hpp"
#include "trace/stack/launchers.hpp"

namespace opscope::analysis {

// What the calls of one row have in common.
struct CallKind {
  std::string name;
  trace::Category category = trace::Category::kOther;
  bool is_async = false;
  bool is_on_device = false;
  std::vector<trace::Value> inputs{};
  std::vector<std::string> stack{};  // Innermost first.
};

struct CallAmounts {
  int64_t host_ns = 0;
  int64_t device_ns = 0;
  int64_t host_bytes = 0;
  int64_t device_bytes = 0;

  void add(const CallAmounts& other, int64_t sign = 1) {
    host_ns += sign * other.host_ns;
    device_ns += sign * other.device_ns;
    host_bytes += sign * other.host_bytes;
    device_bytes += sign * other.device_bytes;
  }
};

struct ProfileEvent {
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t sequence_number = -1;
  uint64_t flops = 0;
  CallAmounts total{};
  uint32_t kind = 0;
  uint32_t place = 0;
  uint32_t parent = kNone;  // An index of an event. For device work, the operator that launched it.
  uint32_t children = 0;
};

// A thread, or a device's stream.
struct EventPlace {
  uint32_t device = 0;
  int64_t id = 0;
};

struct KindTotals {
  uint32_t kind = 0;
  uint32_t first_event = 0;
  uint64_t count = 0;
  uint64_t flops = 0;
  CallAmounts total{};
  CallAmounts self{};
};

class ProfileEvents final : public trace::Consumer {
 public:
  explicit ProfileEvents(const ProfileQuery& query) : query_(query) {}

  void track(const trace::Track& track) override;
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override;
  void allocation(const trace::Track& track, const trace::Allocation& allocation) override;
  // Call it after the read, and before the methods below.
  void finish();

  // The indices of the events that count, by their begin.
  const std::vector<uint32_t>& order() const { return order_; }
  const ProfileEvent& event(uint32_t index) const { return events_[index]; }
  const std::vector<CallKind>& kinds() const { return kinds_; }
  const EventPlace& place(uint32_t index) const { return places_[index]; }
  // In the order of each kind's first event.
  std::vector<KindTotals> totals() const;

 private:
  struct Open {
    uint32_t event;
    uint32_t launcher;  // The innermost operator or scope.
  };
  struct TrackState {
    uint32_t place = 0;
    std::vector<Open> open;
  };

  uint32_t kind_of(const trace::Track& track, const trace::Span& span);
  bool nests(const ProfileEvent& event) const { return !kinds_[event.kind].is_async && !is_on_device(event); }
  bool is_on_device(const ProfileEvent& event) const { return kinds_[event.kind].is_on_device; }
  void nest();
  void merge_and_add_up();

  const ProfileQuery& query_;
  std::vector<ProfileEvent> events_;
  std::vector<uint32_t> order_;
  std::vector<CallKind> kinds_{{"[memory]"}};
  std::vector<EventPlace> places_;
  std::vector<TrackState> tracks_;
  std::unordered_map<uint32_t, uint32_t> threads_;  // From a tid to its place.
  trace::Launchers<uint32_t> launchers_;
  trace::NameCache<uint32_t> plain_kinds_;
  Interner kind_keys_;
  std::string key_;
};

}  // namespace opscope::analysis
