// Numbers the places in a program at which time is spent: a span together with all the spans around it, a pause inside
// one, or a piece of device work together with the span that launched it. A replay decides once for each place how a
// change affects it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "analysis/activity.hpp"
#include "base/interner.hpp"
#include "trace/model/samples.hpp"

namespace opscope::analysis {

using PlaceId = uint32_t;
using TextId = uint32_t;  // 0 is the empty text.

struct Place {
  enum Tag : uint16_t {
    // These four pass on to the places inside.
    kInOperator = 1,
    kInOptimizer = 2,
    kInBackward = 4,
    kWaitsForWorkers = 8,  // In a call of a DataLoader that has worker processes.

    kNative = 16,  // The innermost span is an ATen operator or a call of the device's runtime, so no Python runs.
    kDeviceCall = 32,
    kLaunchCall = 64,
    kSlowCall = 128,  // A call of the device's runtime that took very long.

    // These are for device work.
    kWork = 256,
    kPlainFloat32 = 512,
    kFollowsElementWise = 1024,  // It is element-wise, and so was the work before it.
    kBetweenAttentionProducts = 2048,
    kConvertsLayout = 4096,
    kPageableCopy = 8192,
  };
  static constexpr uint16_t kInherited = kInOperator | kInOptimizer | kInBackward | kWaitsForWorkers;

  PlaceId parent = 0;
  TextId name = 0;  // 0 outside all spans, and for a pause.
  TextId module = 0;
  TextId called_operator = 0;  // The outermost operator that does not merely contain others, or else the outermost.
  PlaceId sampled = 0;         // The place whose samples describe this one.
  uint32_t product = 0;        // An index into Timeline::products, or 0.
  uint16_t tags = 0;
  Activity activity = Activity::kNothing;
  bool has_called_operator = false;

  bool has(Tag tag) const { return (tags & tag) != 0; }
};

// The sampled time at one place, by Python stack and thread state.
using SampledTimes = std::map<std::pair<trace::StackId, trace::ThreadState>, double>;

class Places {
 public:
  static constexpr PlaceId kOutside = 0;
  static constexpr int kIdBits = 19;

  Places();

  TextId text_id(std::string_view text) { return texts_.intern(text); }
  std::string_view text(TextId id) const { return texts_[id]; }

  // Each of these returns `parent` if the table is full.
  PlaceId span(PlaceId parent, const trace::Name& name, TextId name_id, TextId module, uint32_t product);
  // `kind` sets this pause apart from others in the same span. Pauses of one kind share their samples.
  PlaceId pause(PlaceId parent, TextId module, uint32_t kind);
  PlaceId work(PlaceId launcher, TextId name, Activity activity, uint16_t tags);

  const Place& operator[](PlaceId id) const { return places_[id]; }
  size_t size() const { return places_.size(); }
  bool is_full() const { return places_.size() == size_t{1} << kIdBits; }

  void add_sample(PlaceId place, trace::StackId stack, trace::ThreadState state, double ns) {
    samples_[places_[place].sampled][{stack, state}] += ns;
  }
  // Returns null if no sample fell on the place.
  const SampledTimes* samples_at(PlaceId place) const;

 private:
  template <typename Fill>
  PlaceId find_or_add(PlaceId parent, TextId name, TextId module, uint32_t variant, Fill fill);

  Interner texts_;
  using Key = std::array<uint32_t, 4>;
  struct Recent {
    Key key{};
    PlaceId id = 0;
  };

  Interner keys_;
  std::vector<Recent> recent_;  // A small cache in front of keys_.
  std::vector<Place> places_;
  std::map<PlaceId, SampledTimes> samples_;
};

// Returns the share of the sampled time for which `is_wanted(stack, state)` holds. With `after_wait`, the time in which
// the thread waited for another one is left out.
template <typename IsWanted>
double share_of(const SampledTimes* times, bool after_wait, IsWanted is_wanted) {
  if (times == nullptr) return 0;
  double all_ns = 0;
  double wanted_ns = 0;
  for (const auto& [key, ns] : *times) {
    if (after_wait && key.second == trace::ThreadState::kWaitingForLock) continue;
    all_ns += ns;
    wanted_ns += is_wanted(key.first, key.second) ? ns : 0;
  }
  return all_ns > 0 ? wanted_ns / all_ns : 0;
}

}  // namespace opscope::analysis
