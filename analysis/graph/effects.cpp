#include "analysis/graph/effects.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "analysis/kernels/device_peaks.hpp"
#include "base/text.hpp"

namespace opscope::analysis {

std::optional<double> share_of_peak(const Timeline& timeline, const Product& product) {
  constexpr uint64_t kMinProductNs = 50'000;  // A shorter kernel is mostly its start and its end.
  const std::optional<DevicePeak> peak = peak_of(timeline.file_info);
  const bool is_half = product.dtype == "c10::Half" || product.dtype == "c10::BFloat16";
  if (!peak || product.calls == 0 || product.device_ns < kMinProductNs * product.calls ||
      !(is_half || product.dtype == "float")) {
    return std::nullopt;
  }
  // Teraflops are flops per picosecond. Either arithmetic or memory bounds the product.
  const double least_ps =
      std::max(static_cast<double>(product.work.flops) / (is_half ? peak->half_tflops : peak->float_tflops),
               static_cast<double>(product.work.bytes) / peak->terabytes_a_second);
  return least_ps / 1000 * static_cast<double>(product.calls) / static_cast<double>(product.device_ns);
}

Reach::Reach(const Timeline& timeline, const Change& change)
    : timeline_(timeline), change_(change), stacks_(stacks_reached(timeline.samples)) {
  if (change.target != Change::Target::kPattern) return;
  // In a recording, a model is named after its class, and the paths of its modules do not start with that name.
  // If the recording does not list its modules, the classes may include those of the process's earlier recordings.
  std::set<std::string_view> ran;
  for (PlaceId id = 1; id < timeline.places.size(); ++id) {
    if (timeline.places[id].module != timeline.places[timeline.places[id].parent].module)
      ran.insert(timeline.places.text(timeline.places[id].module));
  }
  size_t models = 0;
  for (const auto& [path, name] : timeline.module_classes) {
    if (path != name || name.ends_with("Loss") || !(ran.contains(path) || matches(name))) continue;
    ++models;
    matches_model_ |= matches(name);
  }
  covers_modules_ = matches_model_ && models == 1;
  places_.resize(timeline.places.size());
  for (PlaceId id = 1; id < places_.size(); ++id)
    places_[id] = places_[timeline.places[id].parent] || matches_place(timeline.places[id]);
}

bool Reach::matches(std::string_view name) const {
  return !name.empty() &&
         (name == change_.pattern || fnmatch(change_.pattern.c_str(), std::string(name).c_str(), 0) == 0);
}

// A module's pattern also takes the modules inside it.
bool Reach::matches_place(const Place& place) const {
  const Places& places = timeline_.places;
  if (matches(places.text(place.name))) return true;
  if (place.has(Place::kWork)) return matches(short_kernel_name(places.text(place.name)));
  if (place.module == places[place.parent].module) return false;
  if (covers_modules_ && !places.text(place.module).ends_with("Loss")) return true;
  for (std::string_view module = places.text(place.module); !module.empty();) {
    const auto known = timeline_.module_classes.find(module);
    if (matches(module) || (known != timeline_.module_classes.end() && matches(known->second))) return true;
    module = module.substr(0, mentions(module, ".") ? module.rfind('.') : 0);
  }
  return false;
}

std::vector<bool> Reach::stacks_reached(const trace::Samples& samples) const {
  if (change_.target != Change::Target::kPattern && change_.code.function.empty()) return {};
  std::vector<bool> functions;
  functions.reserve(samples.functions.size());
  for (const trace::Function& function : samples.functions) {
    functions.push_back(change_.target == Change::Target::kPattern
                            ? matches(function.name) || matches(function.full_name())
                            : function.name == change_.code.function && function.file == change_.code.file);
  }
  std::vector<bool> stacks(samples.frames.size());
  for (trace::StackId id = 1; id < stacks.size(); ++id)
    stacks[id] = stacks[samples.frames[id].caller] || functions[samples.frames[id].function];
  return stacks;
}

double Reach::sampled_share(PlaceId place, uint8_t use) const {
  return share_of(timeline_.places.samples_at(place), (use & kAfterWait) != 0,
                  [&](trace::StackId stack, trace::ThreadState state) -> bool {
                    return stacks_.empty() ? state == trace::ThreadState::kWaitingForGil : stacks_[stack];
                  });
}

std::vector<LooseScope> Reach::loose_scopes() const {
  std::vector<LooseScope> scopes;
  if (change_.target != Change::Target::kPattern) return scopes;
  for (Tape<LooseScope>::Reader reader(timeline_.store, timeline_.loose_scopes); reader.peek() != nullptr;
       reader.skip()) {
    if (matches(timeline_.places.text(reader.peek()->name))) scopes.push_back(*reader.peek());
  }
  return scopes;
}

double Reach::share_in_workers() const {
  if (change_.target == Change::Target::kDataLoading) return 1;
  const Workers& workers = timeline_.workers;
  double all_ns = 0;
  double reached_ns = 0;
  for (size_t worker = 0; worker < workers.samples.size(); ++worker) {
    const std::vector<bool> stacks = stacks_reached(workers.samples[worker]);
    for (const auto& [key, ns] : workers.fetching[worker]) {
      all_ns += ns;
      reached_ns += !stacks.empty() && stacks[key.first] ? ns : 0;
    }
  }
  return all_ns > 0 ? reached_ns / all_ns : 0;
}

double Reach::share_at(PlaceId id, uint8_t use) const {
  using Target = Change::Target;
  const Place& place = timeline_.places[id];
  const bool communicates =
      place.activity == Activity::kCommunication || place.activity == Activity::kDeviceCommunication;
  switch (change_.target) {
    case Target::kPattern:
      return places_[id] ? 1 : sampled_share(id, use);
    case Target::kFunction:
      return sampled_share(id, use);
    case Target::kWaitInFunction:
      return share_of(timeline_.places.samples_at(id), (use & kAfterWait) != 0,
                      [&](trace::StackId stack, trace::ThreadState state) {
                        return state == trace::ThreadState::kWaitingForLock && stack < stacks_.size() && stacks_[stack];
                      });
    case Target::kOptimizer:
      return place.has(Place::kInOptimizer) && !place.has(Place::kInBackward) && !communicates;
    case Target::kHostCommunication:
      return place.activity == Activity::kCommunication;
    case Target::kCommunication:
      return communicates && (place.has(Place::kWork) || !timeline_.has_device_work);
    default:
      return place.has(Place::kWork) ? share_of_work(place) : share_of_host_time(id, use);
  }
}

double Reach::share_of_host_time(PlaceId id, uint8_t use) const {
  using Target = Change::Target;
  const Place& place = timeline_.places[id];
  const bool is_slow_launch = place.has(Place::kSlowCall) && place.has(Place::kLaunchCall);
  const bool is_ordinary =
      !is_slow_launch && (place.activity == Activity::kNothing || place.activity == Activity::kCompute ||
                          place.activity == Activity::kCopy);
  switch (change_.target) {
    case Target::kDataLoading:
      return place.activity == Activity::kDataLoading;
    case Target::kCompilation:
      return place.activity == Activity::kCompilation;
    case Target::kBlockingSync:
      return place.activity == Activity::kSync;
    case Target::kAllocation:
      return place.activity == Activity::kAllocation;
    case Target::kSlowLaunch:
      return is_slow_launch;
    case Target::kLaunch:
      return timeline_.has_device_work && is_ordinary && (use & kIssuing) != 0;
    case Target::kHostWork:
      return timeline_.has_device_work ? is_ordinary && (use & kIssuing) == 0 : place.activity == Activity::kNothing;
    case Target::kGil:
      return sampled_share(id, use);
    default:
      return change_.target == Target::kAnyHostTime;
  }
}

double Reach::share_of_work(const Place& place) const {
  using Target = Change::Target;
  switch (change_.target) {
    case Target::kPlainFloat32:
      return place.has(Place::kPlainFloat32);
    case Target::kElementWiseChains:
      return place.has(Place::kFollowsElementWise);
    case Target::kUnfusedAttention:
      return place.has(Place::kBetweenAttentionProducts);
    case Target::kLayoutConversions:
      return place.has(Place::kConvertsLayout);
    case Target::kPageableCopies:
      return place.has(Place::kPageableCopy);
    case Target::kSlowProducts: {
      const double reached = share_of_peak(timeline_, timeline_.products[place.product]).value_or(1);
      return reached < kSlowProductShare ? 1 - reached / 0.5 : 0;
    }
    default:
      return 0;
  }
}

Effects::Effects(const Timeline& timeline, std::span<const Change> changes)
    : changes_(changes), kept_(changes.empty() ? 0 : timeline.places.size() * kPieceUses, -1) {
  for (const Change& change : changes) {
    kept_in_workers_ *= 1 - reaches_.emplace_back(timeline, change).share_in_workers() * (1 - change.kept);
    targets_ |= 1U << static_cast<unsigned>(change.target);
    is_ignored_ |= change.target == Change::Target::kStraggler && timeline.rank == change.rank;
  }
}

bool Effects::removes_wait_at(PlaceId place) const {
  for (size_t at = 0; at < changes_.size(); ++at) {
    if (changes_[at].target == Change::Target::kWaitInFunction && reaches_[at].share_at(place, 0) >= 0.5) return true;
  }
  return false;
}

double Effects::compute(PlaceId place, uint8_t use) const {
  double kept = 1;
  for (size_t at = 0; at < changes_.size(); ++at)
    kept *= 1 - reaches_[at].share_at(place, use) * (1 - changes_[at].kept);
  return std::max(kept, 0.0);
}

}  // namespace opscope::analysis
