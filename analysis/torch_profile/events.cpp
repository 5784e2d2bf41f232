#include "analysis/torch_profile/events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "analysis/torch_profile/torch_flops.hpp"

namespace opscope::analysis {
namespace profile_events {
namespace {

constexpr uint32_t kMemoryKind = 0;
constexpr uint32_t kNone = ProfileEvent::kNone;

template <typename Plain>
void append_plain(std::string& key, Plain value) {
  key.append(reinterpret_cast<const char*>(&value), std::span(&value, 1).size_bytes());
}

void append_values(std::string& key, std::span<const trace::Value> values, bool in_full) {
  append_plain(key, values.size());
  for (const trace::Value& value : values) {
    append_plain(key, value.sizes.size());
    for (const int64_t size : value.sizes) append_plain(key, size);
    if (!in_full) continue;
    for (const int64_t stride : value.strides) append_plain(key, stride);
    append_plain(key, value.kind);
    key.append(value.dtype).append(1, '\0').append(value.text).append(1, '\0');
    append_values(key, value.tensors, true);
  }
}

}  // namespace
}  // namespace profile_events

void ProfileEvents::track(const trace::Track& track) {
  if (track.index >= tracks_.size()) tracks_.resize(size_t{track.index} + 1);
  const auto next = static_cast<uint32_t>(places_.size());
  const bool is_stream = track.kind == trace::Track::Kind::kStream;
  const uint32_t place = is_stream ? next : threads_.try_emplace(track.tid, next).first->second;
  if (place == next) places_.push_back({track.device, is_stream ? track.stream : track.tid});
  tracks_[track.index].place = place;
}

void ProfileEvents::begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                          const trace::Details& details) {
  using profile_events::kNone;
  TrackState& state = tracks_[track.index];
  const auto index = static_cast<uint32_t>(events_.size());
  // The time of a nested operator on a stream is a part of the outer one's.
  if (name.category == trace::Category::kDeviceOperator && !state.open.empty()) {
    state.open.push_back({kNone, kNone});
    return;
  }
  ProfileEvent& event = events_.emplace_back();
  event.begin_ns = begin_ns;
  event.place = state.place;
  if (details.launch != nullptr) event.parent = launchers_.find(details).value_or(kNone);
  const uint32_t outer = state.open.empty() ? kNone : state.open.back().launcher;
  state.open.push_back({index, name.category <= trace::Category::kScope ? index : outer});
}

void ProfileEvents::end(const trace::Track& track, const trace::Span& span) {
  std::vector<Open>& open = tracks_[track.index].open;
  const uint32_t index = open.back().event;
  open.pop_back();
  if (index == profile_events::kNone) return;
  ProfileEvent& event = events_[index];
  event.end_ns = span.end_ns;
  event.kind = kind_of(track, span);
  event.sequence_number = span.details.sequence_number.value_or(-1);
  (is_on_device(event) ? event.total.device_ns : event.total.host_ns) = span.end_ns - span.begin_ns;
  if (query_.flops) event.flops = torch_flops(span.name.text, span.details.inputs);
}

void ProfileEvents::launch(const trace::Track& track, const trace::Launch& launch) {
  const std::vector<Open>& open = tracks_[track.index].open;
  if (!open.empty() && launch.device_ns > 0) launchers_.add(launch, open.back().launcher);
}

void ProfileEvents::allocation(const trace::Track& track, const trace::Allocation& allocation) {
  ProfileEvent& event = events_.emplace_back();
  event.begin_ns = event.end_ns = allocation.ns;
  event.place = tracks_[track.index].place;
  (allocation.device == "cpu" ? event.total.host_bytes : event.total.device_bytes) = allocation.bytes;
}

uint32_t ProfileEvents::kind_of(const trace::Track& track, const trace::Span& span) {
  const trace::Name& name = span.name;
  const auto inputs = query_.shapes ? span.details.inputs : std::span<const trace::Value>();
  const auto look_up = [&] {
    const bool is_on_device = track.kind == trace::Track::Kind::kStream;
    const bool is_async = !is_on_device && (span.cut || name.text.starts_with("gloo:"));
    key_.clear();
    profile_events::append_plain(key_, span.details.stack);
    profile_events::append_values(key_, inputs, query_.values);
    key_ += name.text;
    const uint32_t tag = 4 * static_cast<uint32_t>(name.category) + (is_async ? 2 : 0) + (is_on_device ? 1 : 0);
    const uint32_t kind = kind_keys_.intern(key_, tag) + 1;
    if (kind < kinds_.size()) return kind;
    kinds_.push_back({name.text, name.category, is_async, is_on_device, {inputs.begin(), inputs.end()}});
    for (const trace::Frame* frame = span.details.stack; frame != nullptr; frame = frame->caller)
      kinds_.back().stack.push_back(fmt::format("{}({}): {}", frame->file, frame->line, frame->function));
    return kind;
  };
  const bool is_plain = inputs.empty() && span.details.stack == nullptr && !span.cut;
  return is_plain ? plain_kinds_.get(name, look_up) : look_up();
}

void ProfileEvents::nest() {
  std::vector<std::vector<uint32_t>> stacks(places_.size());
  for (const uint32_t index : order_) {
    ProfileEvent& event = events_[index];
    if (!nests(event)) continue;
    const bool is_allocation = event.kind == profile_events::kMemoryKind;
    std::vector<uint32_t>& stack = stacks[event.place];
    const auto holds_it = [&](const ProfileEvent& outer) {
      return event.end_ns <= outer.end_ns && (is_allocation || event.begin_ns < outer.end_ns);
    };
    while (!stack.empty() && !holds_it(events_[stack.back()])) stack.pop_back();
    if (!stack.empty()) event.parent = stack.back();
    if (is_allocation) continue;
    if (!stack.empty()) ++events_[stack.back()].children;
    stack.push_back(index);
  }
}

void ProfileEvents::merge_and_add_up() {
  using profile_events::kNone;
  std::vector<uint32_t> merged_into(events_.size(), kNone);
  const auto survivor = [&](uint32_t index) {
    return index == kNone || merged_into[index] == kNone ? index : merged_into[index];
  };
  for (const uint32_t index : order_) {
    ProfileEvent& event = events_[index];
    if (!nests(event) || event.parent == kNone) continue;
    ProfileEvent& parent = events_[event.parent = survivor(event.parent)];
    if (event.kind == profile_events::kMemoryKind) {
      parent.total.add(event.total);
      merged_into[index] = event.parent;
    } else if (parent.children == 1 && kinds_[parent.kind].name == kinds_[event.kind].name) {
      parent.children = event.children;
      merged_into[index] = event.parent;
    }
  }
  std::erase_if(order_, [&](uint32_t index) { return merged_into[index] != kNone; });
  for (const uint32_t index : order_) {
    ProfileEvent& work = events_[index];
    if (!is_on_device(work) || work.parent == kNone) continue;
    work.parent = nests(events_[work.parent]) ? survivor(work.parent) : kNone;
    if (work.parent != kNone) events_[work.parent].total.device_ns += work.total.device_ns;
  }
  for (auto index = order_.rbegin(); index != order_.rend(); ++index) {
    const ProfileEvent& event = events_[*index];
    if (!nests(event) || event.parent == kNone) continue;
    CallAmounts inner = event.total;
    inner.host_ns = 0;  // The parent's own duration includes it.
    events_[event.parent].total.add(inner);
  }
}

void ProfileEvents::finish() {
  order_.resize(events_.size());
  std::iota(order_.begin(), order_.end(), 0U);
  const auto comes_first = [&](uint32_t a, uint32_t b) {
    return std::pair(events_[a].begin_ns, -events_[a].end_ns) < std::pair(events_[b].begin_ns, -events_[b].end_ns);
  };
  if (!std::is_sorted(order_.begin(), order_.end(), comes_first))
    std::stable_sort(order_.begin(), order_.end(), comes_first);
  nest();
  merge_and_add_up();
}

std::vector<KindTotals> ProfileEvents::totals() const {
  std::vector<KindTotals> all;
  std::vector<uint32_t> rows(kinds_.size(), profile_events::kNone);
  for (const uint32_t index : order_) {
    const ProfileEvent& event = events_[index];
    if (rows[event.kind] == profile_events::kNone) {
      rows[event.kind] = static_cast<uint32_t>(all.size());
      all.push_back({event.kind, index});
    }
    KindTotals& row = all[rows[event.kind]];
    ++row.count;
    row.flops += event.flops;
    row.total.add(event.total);
    if (!kinds_[event.kind].is_async) row.self.add(event.total);
    if (nests(event) && event.parent != profile_events::kNone)
      all[rows[events_[event.parent].kind]].self.add(event.total, -1);
  }
  return all;
}

}  // namespace opscope::analysis
