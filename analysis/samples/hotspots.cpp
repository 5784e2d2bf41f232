#include "analysis/samples/hotspots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxHotspotsListed = 3;

template <typename Key>
std::pair<Key, uint64_t> largest_entry(const std::map<Key, uint64_t>& times_ns) {
  const auto largest = std::ranges::max_element(times_ns, {}, [](const auto& entry) { return entry.second; });
  return largest != times_ns.end() ? std::pair<Key, uint64_t>(*largest) : std::pair<Key, uint64_t>();
}

}  // namespace

void Hotspot::scale_to(uint64_t new_ns) {
  const double ratio =
      static_cast<double>(new_ns) / static_cast<double>(std::max<uint64_t>(std::exchange(ns, new_ns), 1));
  for (uint64_t* part_ns : {&line_ns, &state_ns, &call_ns})
    *part_ns = static_cast<uint64_t>(static_cast<double>(*part_ns) * ratio);
}

std::string Hotspot::doing() const {
  const bool is_mixed = state_ns < ns * 3 / 4;
  std::string words(trace::describe(state));
  if (is_mixed && !words.empty()) words = fmt::format("{} for {} of that time", words, format_share(state_ns, ns));
  if (call_ns < ns / 3) return words;
  const std::string share = call_ns < ns * 3 / 4 ? format_share(call_ns, ns) + " of it " : "";
  return fmt::format("{}{}{}in {}", words, words.empty() ? "" : (is_mixed || !share.empty() ? ", " : " "), share, call);
}

std::string Hotspot::text() const { return doing().empty() ? name() : name() + ", " + doing(); }

void HotspotTally::add(Blame blame, const SampledTime& time) {
  const auto ns = static_cast<uint64_t>(time.ns);
  total_ns_ += ns;
  if (blame.frame == 0 || ns == 0) return;
  const std::vector<trace::StackFrame>& frames = blamer_.samples().frames;
  Sums& sums = by_function_[frames[blame.frame].function];
  sums.ns += ns;
  sums.frames_ns[blame.frame] += ns;
  // Waiting for a child's output is waiting for the child.
  const bool awaits_child = is_blocked(time.state) && blamer_.is_inside(time.stack, Blamer::kSubprocess);
  sums.states_ns[static_cast<size_t>(awaits_child ? trace::ThreadState::kWaitingForChild : time.state)] += ns;
  if (blame.call != 0) sums.calls_ns[frames[blame.call].function] += ns;
}

Hotspot HotspotTally::hotspot_of(const Sums& sums) const {
  const trace::Samples& samples = blamer_.samples();
  std::map<uint32_t, uint64_t> lines_ns;
  for (const auto& [frame, ns] : sums.frames_ns) lines_ns[samples.frames[frame].line] += ns;
  const std::pair<uint32_t, uint64_t> line = largest_entry(lines_ns);
  std::map<StackId, uint64_t> on_line_ns = sums.frames_ns;
  std::erase_if(on_line_ns, [&](const auto& entry) { return samples.frames[entry.first].line != line.first; });

  Hotspot hotspot;
  hotspot.frame = largest_entry(on_line_ns).first;
  hotspot.where = blamer_.location_of(hotspot.frame);
  hotspot.ns = sums.ns;
  hotspot.line_ns = line.second;
  const auto* state = std::ranges::max_element(sums.states_ns);
  hotspot.state = static_cast<trace::ThreadState>(state - sums.states_ns.begin());
  hotspot.state_ns = *state;
  if (const auto [index, ns] = largest_entry(sums.calls_ns); ns > 0) {
    const trace::Function& call = samples.functions[index];
    hotspot.call = describe(CodeLocation{call.name, call.class_name, call.file, 0});
    hotspot.call_ns = ns;
  }
  if (const StackId caller = blamer_.users_caller(hotspot.frame))
    hotspot.caller = describe(blamer_.location_of(caller));
  return hotspot;
}

std::vector<Hotspot> HotspotTally::hotspots() const {
  std::vector<Hotspot> all;
  all.reserve(by_function_.size());
  for (const auto& [function, sums] : by_function_) all.push_back(hotspot_of(sums));
  std::ranges::stable_sort(all, std::greater(), &Hotspot::ns);
  return all;
}

std::string list_hotspots(const std::vector<Hotspot>& hotspots, uint64_t total_ns) {
  std::vector<std::string> parts;
  for (const Hotspot& hotspot : hotspots) {
    if (parts.size() == kMaxHotspotsListed || (!parts.empty() && hotspot.ns < total_ns / 50)) break;
    parts.push_back(fmt::format("{} {}", hotspot.name(), format_share(hotspot.ns, total_ns)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace opscope::analysis
