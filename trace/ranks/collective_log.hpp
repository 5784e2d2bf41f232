// The collectives of one process, in a form that can be matched with those of other ranks. Use it from one thread.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "trace/filters/filter.hpp"

namespace opscope::trace {

struct CollectiveGroup {
  uint64_t id = 0;  // Alike on all of its ranks. A group's host and device backends count apart, and are two.
  std::string name;
  uint32_t size = 0;            // 0 if unknown.
  std::vector<uint32_t> ranks;  // Empty if unknown.
  uint64_t last_sequence = 0;
};

struct CollectiveCall {
  uint64_t sequence;
  int64_t begin_ns;  // Of its kernel, if it has one.
  int64_t end_ns;
  uint64_t bytes;
  uint16_t group;
  uint16_t name;
  bool cut;
  bool timed;  // Its end is its completion, and not only the end of the call that queued it.

  bool is_finished() const { return timed && !cut; }
};

struct CollectiveLog {
  // Of each group, this many of the latest calls are always kept.
  static constexpr uint64_t kTail = 128;

  std::vector<CollectiveGroup> groups;
  std::vector<std::string> names;
  std::vector<CollectiveCall> calls;  // By group and sequence, and without sends and receives.
  // A long log keeps one call in two to this power. All ranks pick the same ones.
  unsigned thinning = 0;
  uint64_t left_out = 0;  // Calls whose group or name found no room.

  static bool is_sampled(uint64_t sequence, unsigned thinning);
  uint64_t key_of(const CollectiveCall& call) const;
  std::span<const CollectiveCall> calls_of(uint16_t group) const;
};

// Whether no rank can complete a collective of this name before all have begun it.
bool synchronises(std::string_view name);
// Whether such a span, which has a collective, is or stands for work on a device.
bool communicates_on_device(const Track& track, const Name& name);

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
  std::vector<Queueing> queueing_;                          // Open spans whose kernels will do the work.
  std::unordered_map<uint64_t, CollectiveCall> by_launch_;  // Until the kernel comes.
};

}  // namespace opscope::trace
