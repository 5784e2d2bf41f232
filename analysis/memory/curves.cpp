#include "analysis/memory/curves.hpp"

#include <algorithm>
#include <cmath>

namespace opscope::analysis {
namespace {

constexpr size_t kMemorySlices = 300;
constexpr size_t kMaxCurveNameBytes = 100;

}  // namespace

void MemoryCurveBuilder::allocation(const trace::Track& /*track*/, const trace::Allocation& allocation) {
  add(allocation.device, " allocated", {allocation.ns, allocation.live_bytes});
  if (allocation.reserved_bytes > 0) add(allocation.device, " reserved", {allocation.ns, allocation.reserved_bytes});
}

void MemoryCurveBuilder::counter(const trace::CounterValue& sample) {
  if (sample.unit != "bytes" || !(std::abs(sample.value) < 0x1p62)) return;
  add(sample.counter, "", {sample.ns, static_cast<int64_t>(sample.value)});
}

void MemoryCurveBuilder::add(std::string_view source, std::string_view quantity, MemoryPoint point) {
  name_.assign(source.substr(0, kMaxCurveNameBytes)).append(quantity);
  if (curves_.size() == kMaxCurves && !curves_.contains(name_)) {
    left_out_curves_ = true;
    return;
  }
  const double share = (static_cast<double>(point.ns) - static_cast<double>(extent_.begin_ns)) /
                       static_cast<double>(extent_.length_ns() + 1);
  auto& slices = curves_.try_emplace(name_, kMemorySlices).first->second;
  std::optional<Slice>& slice = slices[static_cast<size_t>(std::clamp(share, 0.0, 1.0) * (kMemorySlices - 1))];
  if (!slice) slice = {point, point};
  if (point.bytes > slice->highest.bytes) slice->highest = point;
  if (point.ns >= slice->last.ns) slice->last = point;
}

std::vector<MemoryCurve> MemoryCurveBuilder::take() const {
  std::vector<MemoryCurve> curves;
  for (const auto& [name, slices] : curves_) {
    MemoryCurve& curve = curves.emplace_back(MemoryCurve{name, {}});
    for (const std::optional<Slice>& slice : slices) {
      if (!slice) continue;
      curve.points.push_back(slice->highest);
      if (slice->last.bytes != slice->highest.bytes) curve.points.push_back(slice->last);
    }
  }
  return curves;
}

}  // namespace opscope::analysis
