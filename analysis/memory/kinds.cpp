#include "analysis/memory/kinds.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/wording.hpp"
#include "base/text.hpp"
#include "trace/names/scope_names.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {
namespace {

constexpr int64_t kNotFreed = trace::Window::kNoEnd;

struct NotedTensor {
  MemoryKind kind;
  int64_t bytes;
  int64_t noted_ns;
  std::string module;
  bool is_older_than_trace = true;
};

struct Fate {
  int64_t allocated_ns;
  int64_t freed_ns = kNotFreed;
  JobPhase freed_in{};
};

struct PeakFates {
  const PeakToSort& peak;
  std::unordered_map<uint64_t, NotedTensor> noted{};
  std::unordered_map<uint64_t, Fate> fates{};
  // The operators and optimizer steps outside backward passes that are nearest to the peak.
  int64_t forward_before_ns = 0;
  int64_t forward_after_ns = kNotFreed;
};

// A note is the wall time, and then lines such as "p,cpu,7f00,4096;s,cpu,8f00,4096 blocks.0".
void read_note(std::string_view note, int64_t start_wall_ns, PeakFates& device) {
  const std::vector<std::string> lines = split(note, '\n');
  const int64_t wall_ns = lines.empty() ? 0 : std::max<int64_t>(parse_number<int64_t>(lines.front()).value_or(0), 0);
  for (const std::string& line : lines) {
    const size_t space = line.find(' ');
    for (const std::string& block : split(line.substr(0, space), ';')) {
      const std::vector<std::string> fields = split(block, ',');
      const size_t kind =
          fields.size() == 4 && fields[0].size() == 1 ? std::string_view("pgs").find(fields[0]) : line.npos;
      if (kind == line.npos || space == line.npos || fields[1] != device.peak.device) continue;
      const int64_t bytes = std::clamp<int64_t>(parse_number<int64_t>(fields[3]).value_or(0), 0, int64_t{1} << 46);
      device.noted.try_emplace(
          parse_number<uint64_t>(fields[2], 16).value_or(0),
          NotedTensor{static_cast<MemoryKind>(kind), bytes, wall_ns - std::max<int64_t>(start_wall_ns, 0),
                      shortened(line.substr(space + 1))});
    }
  }
}

class FateFinder final : public trace::Consumer {
 public:
  explicit FateFinder(std::vector<PeakFates>& devices) : devices_(devices) {}

  void track(const trace::Track& track) override { stack_.add_track(track); }

  void begin(const trace::Track& track, const trace::Name& name, int64_t ns,
             const trace::Details& /*details*/) override {
    const JobPhase outer = stack_.top(track).data;
    const JobPhase phase = stack_.begin(track, outer.inside(name)).data;
    if (phase.in_optimizer && !outer.in_optimizer) optimizer_steps_ns.push_back(ns);
    if (outer.in_operator || phase.in_backward || !(phase.in_operator || phase.in_optimizer)) return;
    last_forward_ns = std::max(last_forward_ns, ns);
    for (PeakFates& device : devices_) {
      if (ns <= device.peak.ns) device.forward_before_ns = std::max(device.forward_before_ns, ns);
      if (ns > device.peak.ns) device.forward_after_ns = std::min(device.forward_after_ns, ns);
    }
  }

  void end(const trace::Track& track, const trace::Span& span) override { stack_.end(track, span); }

  void allocation(const trace::Track& track, const trace::Allocation& event) override {
    for (PeakFates& device : devices_) {
      if (device.peak.device != event.device) continue;
      if (event.bytes > 0) {
        const auto noted = device.noted.find(event.address);
        if (noted != device.noted.end() && event.ns <= noted->second.noted_ns)
          noted->second.is_older_than_trace = false;
      } else if (const auto fate = device.fates.find(event.address); fate != device.fates.end()) {
        if (event.ns >= device.peak.ns && event.ns < fate->second.freed_ns)
          fate->second = {fate->second.allocated_ns, event.ns, stack_.top(track).data};
      }
    }
  }

  int64_t last_forward_ns = 0;
  std::vector<int64_t> optimizer_steps_ns;

 private:
  std::vector<PeakFates>& devices_;
  trace::SpanStack<JobPhase> stack_;
};

MemoryKind kind_by_fate(const LiveBlock& block, const PeakFates& device, const FateFinder& run) {
  const Fate& fate = device.fates.at(block.address);
  if (block.phase.in_backward) {
    const bool outlives_backward =
        device.forward_before_ns > block.allocated_ns || device.forward_after_ns <= fate.freed_ns;
    return outlives_backward && !fate.freed_in.in_backward ? MemoryKind::kGradients : MemoryKind::kActivations;
  }
  if (block.builds_model) return MemoryKind::kParameters;
  if (block.phase.loads_data || !block.phase.in_operator) return MemoryKind::kOther;
  if (fate.freed_in.in_backward) return MemoryKind::kActivations;
  if (block.phase.in_optimizer) return fate.freed_in.in_optimizer ? MemoryKind::kOther : MemoryKind::kOptimizerState;
  const auto next_step = std::ranges::upper_bound(run.optimizer_steps_ns, block.allocated_ns);
  if (run.optimizer_steps_ns.end() - next_step >= 2 && next_step[1] < fate.freed_ns) return MemoryKind::kOther;
  return fate.freed_ns < run.last_forward_ns || !block.module.empty() ? MemoryKind::kActivations : MemoryKind::kOther;
}

MemoryKinds kinds_at(const PeakFates& device, const FateFinder& run) {
  MemoryKinds kinds;
  const auto add = [&](MemoryKind kind, const std::string& module, int64_t bytes) {
    for (BytesByKind* sums : {&kinds.bytes, &kinds.by_module[module]}) {
      int64_t& sum = (*sums)[static_cast<size_t>(kind)];
      sum =
          static_cast<int64_t>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(bytes));  // A damaged size may wrap.
    }
  };
  for (const LiveBlock& block : device.peak.blocks) {
    const auto noted = device.noted.find(block.address);
    if (noted != device.noted.end() && block.allocated_ns <= noted->second.noted_ns &&
        noted->second.noted_ns < device.fates.at(block.address).freed_ns) {
      add(noted->second.kind, noted->second.module, block.bytes);
    } else {
      // If the job noted its parameters, what else a model is built with are its buffers.
      const MemoryKind kind = kind_by_fate(block, device, run);
      add(kind == MemoryKind::kParameters && !device.noted.empty() ? MemoryKind::kOther : kind, block.module,
          block.bytes);
    }
  }
  // A gradient is usually freed after each step, so an old one says nothing about the peak.
  const auto is_old = [](const NotedTensor& one) {
    return one.is_older_than_trace && one.kind != MemoryKind::kGradients;
  };
  for (const auto& [address, noted] : device.noted) kinds.uncounted_bytes += is_old(noted) ? noted.bytes : 0;
  kinds.unsorted_bytes = device.peak.earlier_bytes;
  if (kinds.uncounted_bytes <= kinds.unsorted_bytes) {
    for (const auto& [address, noted] : device.noted) {
      if (is_old(noted)) add(noted.kind, noted.module, noted.bytes);
    }
    kinds.unsorted_bytes -= std::exchange(kinds.uncounted_bytes, 0);
  }
  if (kinds.unsorted_bytes != 0) add(MemoryKind::kOther, "", kinds.unsorted_bytes);
  return kinds;
}

}  // namespace

JobPhase JobPhase::inside(const trace::Name& name) const {
  if (in_operator && name.text.starts_with("aten::")) return *this;
  const bool is_optimizer = trace::names_optimizer_step(name.text);
  const bool is_loader = trace::names_data_loading(name.text);
  return {in_backward || trace::names_backward_node(name.text), in_optimizer || is_optimizer, loads_data || is_loader,
          in_operator || (name.category == trace::Category::kOperator && !is_optimizer && !is_loader)};
}

bool builds_model(const trace::Frame* stack) {
  for (; stack != nullptr; stack = stack->caller) {
    const bool is_in_module = mentions(stack->file, "torch/nn/modules/");
    if (is_in_module && stack->function == "_call_impl") return false;
    if ((is_in_module && (stack->function == "__init__" || stack->function == "_apply")) ||
        stack->function == "from_pretrained")
      return true;
  }
  return false;
}

std::vector<MemoryKinds> sort_memory(trace::Trace& trace, size_t process, const trace::FileInfo& file_info,
                                     const std::vector<PeakToSort>& peaks) {
  std::vector<PeakFates> devices;
  for (const PeakToSort& peak : peaks) {
    PeakFates& device = devices.emplace_back(PeakFates{peak});
    for (const LiveBlock& block : peak.blocks) device.fates[block.address] = {block.allocated_ns};
    for (const auto& [key, note] : file_info.metadata) {
      if (key.starts_with("tensors.")) read_note(note, trace.start_wall_ns(), device);
    }
  }
  FateFinder finder(devices);
  trace.read_one(process, finder);
  std::ranges::sort(finder.optimizer_steps_ns);
  std::vector<MemoryKinds> all;
  all.reserve(devices.size());
  for (const PeakFates& device : devices) all.push_back(kinds_at(device, finder));
  return all;
}

}  // namespace opscope::analysis
