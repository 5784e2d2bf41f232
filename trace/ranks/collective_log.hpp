// Collects the collectives of one process into a log, in which each call can be matched with the same call on other
// ranks by its process group and sequence number.
//
// To bound its memory, a long log is thinned: it keeps each group's latest calls, and a sample of the earlier ones. The
// sample is chosen by a hash of the sequence number, so all ranks keep the same calls.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "trace/filters/filter.hpp"

namespace opscope::trace {

struct CollectiveGroup {
  // Equal on all ranks of the group. A group's host and device backends number their calls separately, so each backend
  // gets its own id.
  uint64_t id = 0;
  std::string name;
  uint32_t size = 0;            // 0 if unknown.
  std::vector<uint32_t> ranks;  // Empty if unknown.
  uint64_t last_sequence = 0;
};

struct CollectiveCall {
  uint64_t sequence;
  int64_t begin_ns;  // The times are those of the collective's kernel, if it has one.
  int64_t end_ns;
  uint64_t bytes;
  uint16_t group;
  uint16_t name;
  bool cut;
  bool timed;  // True if `end_ns` is when the collective completed, and not just when it was queued.
  bool on_device = false;

  bool is_finished() const { return timed && !cut; }
};

struct CollectiveLog {
  // Thinning always keeps this many of each group's latest calls.
  static constexpr uint64_t kTail = 128;

  std::vector<CollectiveGroup> groups;
  std::vector<std::string> names;
  std::vector<CollectiveCall> calls;  // Sorted by group and sequence. Has no sends or receives.
  // Before each group's tail, the log keeps one call in 2^thinning.
  unsigned thinning = 0;
  uint64_t left_out = 0;  // Calls left out because there were too many distinct groups or names.

  static bool is_sampled(uint64_t sequence, unsigned thinning);
  uint64_t key_of(const CollectiveCall& call) const;
  std::span<const CollectiveCall> calls_of(uint16_t group) const;
};

// True for collectives, such as all-reduce, that no rank can complete before every rank has begun them.
bool synchronises(std::string_view name);

// A filter that builds a CollectiveLog while it passes every event on to the next sink.
class CollectiveWatcher : public Filter {
 public:
  CollectiveWatcher(Sink& next, size_t max_calls) : Filter(next), max_calls_(max_calls), thin_at_(2 * max_calls) {}

  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void launch(const Track& track, const Launch& launch) override;

  CollectiveLog finish();

 private:
  struct Queueing {
    uint32_t track;
    const Collective* collective;
    std::vector<uint64_t> launches;
  };

  std::optional<CollectiveCall> call_of(const Track& track, const Span& span);
  std::optional<uint16_t> group_of(const Collective& collective, bool on_device);
  void end_launched(const Span& span);
  void add(const CollectiveCall& call);
  void number_by_time();
  void thin();

  size_t max_calls_;
  size_t thin_at_;
  CollectiveLog log_;
  std::unordered_map<uint64_t, uint16_t> group_indices_;
  std::vector<CollectiveCall> unnumbered_;
  std::vector<Queueing> queueing_;  // Open host spans that are queueing a collective on a device.
  std::unordered_map<uint64_t, CollectiveCall> by_launch_;  // By launch id, until the call's kernel arrives.
};

}  // namespace opscope::trace
