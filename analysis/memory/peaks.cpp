// Tracks may arrive one after another instead of in time order, so this takes two passes. PeakFinder finds the moment
// of the peak. BlockFinder then follows each track up to that moment, to find the blocks that were alive.
#include "analysis/memory/peaks.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "analysis/activity.hpp"
#include "analysis/wording.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {
namespace memory {
namespace {

using trace::Allocation;
using trace::Track;

constexpr int64_t kNever = std::numeric_limits<int64_t>::min();

// These wrap around instead of overflowing, because a damaged file may hold any number.
int64_t plus(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b)); }
int64_t minus(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

struct Moment {
  int64_t ns = 0;
  int64_t live_bytes = 0;
  uint32_t track = 0;
  uint64_t events = 0;  // How many allocations and frees that track had made on the device by then.
};

struct DeviceHistory {
  struct OnTrack {
    uint64_t events = 0;
    int64_t first_ns = 0;
    std::unordered_set<uint64_t> live;
  };

  MemoryPeak totals;
  Moment first, peak, last;
  std::map<uint32_t, OnTrack> tracks;
  std::unordered_set<uint64_t> handed_over;  // Addresses freed on a track that had not allocated them.

  void add(const Track& track, const Allocation& event) {
    const bool is_first = tracks.empty();
    OnTrack& on = tracks[track.index];
    const Moment before{event.ns, minus(event.live_bytes, event.bytes), track.index, on.events};
    const Moment after{event.ns, event.live_bytes, track.index, ++on.events};
    if (before.events == 0) on.first_ns = event.ns;
    if (is_first || event.ns < first.ns) first = before;
    if (is_first || event.ns >= last.ns) last = after;
    if (is_first || after.live_bytes > peak.live_bytes || (after.live_bytes == peak.live_bytes && after.ns < peak.ns)) {
      peak = after;
    }
    if (before.live_bytes > peak.live_bytes) peak = before;  // The trace may start with a free.
    totals.peak_reserved_bytes = std::max(totals.peak_reserved_bytes, event.reserved_bytes);
    if (event.bytes > 0) {
      totals.allocated_bytes = plus(totals.allocated_bytes, event.bytes);
      ++totals.allocations;
      on.live.insert(event.address);
    } else if (on.live.erase(event.address) == 0) {
      handed_over.insert(event.address);
    }
  }

  // In flight mode, a quiet thread's records reach further back than a busy thread's. Before the busiest track starts,
  // frees may therefore be missing.
  int64_t start_of_busiest_track() const {
    return std::ranges::max_element(tracks, {}, [](const auto& track) { return track.second.events; })->second.first_ns;
  }
};

using Histories = std::map<std::string, DeviceHistory, std::less<>>;

struct PeakFinder final : trace::Consumer {
  void allocation(const Track& track, const Allocation& event) override {
    auto found = devices.find(event.device);
    if (found == devices.end()) found = devices.try_emplace(std::string(event.device)).first;
    found->second.add(track, event);
  }

  Histories devices;
};

using Owner = std::tuple<std::string, std::string, std::string>;  // Name, module and line.

// The latest event at an address.
struct Block {
  int64_t ns;
  int64_t bytes;
  std::shared_ptr<const Owner> owner;  // Null once freed.
  uint64_t address = 0;
  JobPhase phase{};
  bool builds_model = false;
};

struct DeviceAtPeak {
  const DeviceHistory& history;
  uint64_t events_on_peak_track = 0;
  int64_t whole_since_ns = kNever;  // No free is missing between this time and the peak.
  std::unordered_map<uint64_t, Block> blocks{};

  void note_gap(int64_t begin_ns, int64_t end_ns) {
    if (begin_ns <= history.peak.ns) whole_since_ns = std::max(whole_since_ns, end_ns);
  }
};

class BlockFinder final : public trace::Consumer {
 public:
  explicit BlockFinder(const Histories& histories) {
    for (const auto& [name, history] : histories) devices_.try_emplace(name, DeviceAtPeak{history});
  }

  DeviceAtPeak& device(const std::string& name) { return devices_.at(name); }

  void track(const Track& track) override { stack_.add_track(track); }

  void begin(const Track& track, const trace::Name& name, int64_t /*ns*/, const trace::Details& details) override {
    Blame blame{&name, &details, nullptr, stack_.top(track).data.phase.inside(name)};
    if (const Blame& parent = stack_.top(track).data; parent.name != nullptr) {
      // The innermost operator is nearly always aten::empty, so blame the operator that the user called.
      if (is_called_operator(*parent.name) || name.category > trace::Category::kScope) blame.name = parent.name;
      if (details.module.empty() && details.stack == nullptr) blame.details = parent.details;
    }
    stack_.begin(track, std::move(blame));
  }

  void end(const Track& track, const trace::Span& span) override { stack_.end(track, span); }

  void gap(const Track& /*track*/, const trace::Gap& gap) override {
    for (auto& [name, device] : devices_) device.note_gap(gap.begin_ns, gap.end_ns);
  }

  void allocation(const Track& track, const Allocation& event) override {
    if (event.follows_pause) gap(track, {event.ns, event.ns});
    const auto found = devices_.find(event.device);
    if (found == devices_.end()) return;  // The file has grown since the first pass.
    DeviceAtPeak& device = found->second;
    const Moment& peak = device.history.peak;
    if (track.index == peak.track ? ++device.events_on_peak_track > peak.events : event.ns > peak.ns) return;
    // A free must be remembered only if its allocation may still arrive on another track.
    if (event.bytes <= 0 && !device.history.handed_over.contains(event.address)) {
      const auto block = device.blocks.find(event.address);
      if (block != device.blocks.end() && block->second.ns <= event.ns) device.blocks.erase(block);
      return;
    }
    const auto [block, is_new] = device.blocks.try_emplace(event.address);
    if (is_new || block->second.ns <= event.ns) {
      const Blame& blame = stack_.top(track).data;
      const trace::Frame* stack = event.stack != nullptr || blame.name == nullptr ? event.stack : blame.details->stack;
      block->second = {event.ns,      event.bytes, event.bytes > 0 ? owner_on(track) : nullptr,
                       event.address, blame.phase, event.bytes > 0 && !blame.phase.in_backward && builds_model(stack)};
    }
  }

 private:
  // Who is blamed for the allocations in a span.
  struct Blame {
    const trace::Name* name = nullptr;  // Null outside all spans.
    const trace::Details* details = nullptr;
    std::shared_ptr<const Owner> owner;  // Made at the span's first allocation.
    JobPhase phase{};
  };

  std::shared_ptr<const Owner> owner_on(const Track& track) {
    Blame& blame = stack_.top(track).data;
    if (blame.name == nullptr) return outside_;
    if (!blame.owner) {
      trace::Details only_stack;
      only_stack.stack = blame.details->stack;
      blame.owner =
          std::make_shared<Owner>(shortened(blame.name->text), shortened(blame.details->module), site_of(only_stack));
    }
    return blame.owner;
  }

  std::map<std::string, DeviceAtPeak, std::less<>> devices_;
  trace::SpanStack<Blame> stack_;
  std::shared_ptr<const Owner> outside_ = std::make_shared<Owner>("(outside operators)", "", "");
};

// A block allocated before a gap may have been freed during the gap. Such blocks count as alive only if the sizes of
// all blocks add up to exactly the peak.
std::vector<const Block*> blocks_alive(const DeviceAtPeak& device) {
  std::vector<const Block*> blocks;
  int64_t total_bytes = 0;
  for (const auto& [address, block] : device.blocks) {
    if (!block.owner) continue;
    blocks.push_back(&block);
    total_bytes = plus(total_bytes, block.bytes);
  }
  int64_t room_bytes = device.history.peak.live_bytes;
  if (total_bytes == room_bytes) return blocks;
  std::ranges::sort(blocks, std::greater(), &Block::ns);
  size_t kept = 0;
  for (; kept < blocks.size() && blocks[kept]->ns >= device.whole_since_ns && blocks[kept]->bytes <= room_bytes;
       ++kept) {
    room_bytes -= blocks[kept]->bytes;
  }
  blocks.resize(kept);
  return blocks;
}

MemoryPeak describe_peak(const DeviceAtPeak& device, std::vector<LiveBlock>& live) {
  const DeviceHistory& history = device.history;
  MemoryPeak peak = history.totals;
  peak.peak_bytes = peak.earlier_bytes = history.peak.live_bytes;
  peak.peak_ns = history.peak.ns;
  peak.net_bytes = minus(history.last.live_bytes, history.first.live_bytes);
  std::map<Owner, MemoryHolder> holders;
  for (const Block* block : blocks_alive(device)) {
    MemoryHolder& holder = holders[*block->owner];
    holder.bytes = plus(holder.bytes, block->bytes);
    ++holder.blocks;
    live.push_back(
        {block->address, block->bytes, block->ns, block->phase, block->builds_model, std::get<1>(*block->owner)});
    peak.earlier_bytes = minus(peak.earlier_bytes, block->bytes);
  }
  for (auto& [owner, holder] : holders) {
    std::tie(holder.name, holder.module, holder.line) = owner;
    peak.alive.push_back(std::move(holder));
  }
  std::ranges::stable_sort(peak.alive, std::greater(), &MemoryHolder::bytes);
  return peak;
}

}  // namespace
}  // namespace memory

std::vector<MemoryPeak> find_memory_peaks(trace::Trace& trace) {
  std::vector<MemoryPeak> peaks;
  for (size_t index = 0; index < trace.processes().size(); ++index) {
    memory::PeakFinder first;
    const trace::FileInfo file_info = trace.read_one(index, first);
    if (first.devices.empty()) continue;
    memory::BlockFinder second(first.devices);
    trace.read_one(index, second);
    std::vector<PeakToSort> unsorted;
    for (const auto& [name, history] : first.devices) {
      memory::DeviceAtPeak& device = second.device(name);
      if (file_info.overwritten > 0) device.note_gap(memory::kNever, history.start_of_busiest_track());
      std::vector<LiveBlock> live;
      MemoryPeak& peak = peaks.emplace_back(memory::describe_peak(device, live));
      peak.process = trace.processes()[index];
      peak.device = name;
      unsorted.push_back({name, peak.peak_ns, peak.earlier_bytes, std::move(live)});
    }
    size_t at = peaks.size() - unsorted.size();
    for (MemoryKinds& kinds : sort_memory(trace, index, file_info, unsorted)) peaks[at++].kinds = std::move(kinds);
  }
  return peaks;
}

}  // namespace opscope::analysis
