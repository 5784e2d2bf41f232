#include "trace/model/steps.hpp"

#include <algorithm>

namespace opscope::trace {

std::span<const Turn> Steps::turns_of(uint32_t tid) const {
  const auto own = std::ranges::lower_bound(turns, tid, {}, &Turn::tid);
  return {own, std::ranges::upper_bound(turns, tid, {}, &Turn::tid)};
}

size_t Steps::index_of(uint64_t number) const {
  const auto found = std::ranges::lower_bound(list, number, {}, &Step::number);
  return found != list.end() && found->number == number ? static_cast<size_t>(found - list.begin()) : kNone;
}

size_t Steps::owner_of(uint32_t tid, int64_t ns) const {
  if (!overlap) {
    const auto next = std::ranges::upper_bound(list, ns, {}, [](const Step& step) { return step.host.from_ns; });
    return next != list.begin() && next[-1].host.holds(ns) ? static_cast<size_t>(next - list.begin()) - 1 : kNone;
  }
  std::span<const Turn> own = turns_of(tid);
  if (own.empty()) own = turns_of(Turn::kAnyThread);
  const auto next = std::ranges::upper_bound(own, ns, {}, &Turn::begin_ns);
  return next != own.begin() && ns < next[-1].end_ns ? index_of(next[-1].number) : kNone;
}

std::span<const Step> Steps::steady() const {
  std::span<const Step> steps = list;
  while (!steps.empty() && !steps.front().is_steady()) steps = steps.subspan(1);
  while (!steps.empty() && !steps.back().is_steady()) steps = steps.first(steps.size() - 1);
  return steps;
}

Steps Steps::only(StepRange range) const {
  Steps kept = *this;
  kept.is_selection = true;
  std::erase_if(kept.list, [&](const Step& step) { return step.number < range.first || step.number > range.last; });
  if (kept.steady().empty()) {
    for (Step& step : kept.list) step.role = Step::Role::kSteady;
    kept.start_up_end_ns = 0;
  }
  const Window host = kept.host_window();
  std::erase_if(kept.generations, [&](const Generation& one) { return !host.holds(one.begin_ns); });
  return kept;
}

Window Steps::host_window() const {
  Window all{list.empty() ? 0 : list.front().host.from_ns, 0};
  for (const Step& step : list) all.to_ns = std::max(all.to_ns, step.host.to_ns);
  return all;
}

Window Steps::whole_window() const {
  Window all = host_window();
  for (const Step& step : list) all.to_ns = std::max({all.to_ns, step.end_ns, step.device_end_ns});
  return all;
}

}  // namespace opscope::trace
