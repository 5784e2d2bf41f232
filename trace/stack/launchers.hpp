// Finds the span that launched a piece of device work.
//
// A launch always arrives before its work. A sink stores what it needs of the launching span, such as its id, and finds
// it again when the work begins. All launches of a process come before its work, so they are kept in a plain list,
// which takes 8 bytes for each besides what the sink stores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "trace/model/details.hpp"

namespace opscope::trace {

template <typename Launcher>
class Launchers {
 public:
  void add(const Launch& launch, Launcher launcher) {
    is_sorted_ = is_sorted_ && (pending_.empty() || pending_.back().first < launch.id);
    pending_.emplace_back(launch.id, std::move(launcher));
  }

  // Returns the launcher of the span with these details. Returns nothing if the span is not device work, or if its
  // launch lies outside the part of the trace that is read.
  std::optional<Launcher> find(const Details& work) {
    if (work.launch == nullptr) return std::nullopt;
    if (!std::exchange(is_sorted_, true)) std::ranges::sort(pending_, {}, &Entry::first);
    const auto found = std::ranges::lower_bound(pending_, work.launch->id, {}, &Entry::first);
    return found != pending_.end() && found->first == work.launch->id ? std::optional(found->second) : std::nullopt;
  }

  size_t size() const { return pending_.size(); }
  // Call it when a process begins, because launch ids are unique only within a process.
  void clear() { pending_.clear(); }

 private:
  using Entry = std::pair<uint64_t, Launcher>;

  std::deque<Entry> pending_;
  bool is_sorted_ = true;
};

}  // namespace opscope::trace
