// Finds the span that launched a piece of device work.
//
// A launch always arrives before its work. A sink stores what it needs of the launching span, such as its id, and takes
// it back when the work begins. Only the launches whose work has not arrived yet take memory.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

#include "trace/model/details.hpp"

namespace opscope::trace {

template <typename Launcher>
class Launchers {
 public:
  void add(const Launch& launch, Launcher launcher) { pending_[launch.id] = std::move(launcher); }

  // Returns the launcher of the span with these details, and forgets it. Returns nothing if the span is not device
  // work, or if its launch lies outside the part of the trace that is read.
  std::optional<Launcher> take(const Details& work) {
    if (work.launch == nullptr) return std::nullopt;
    auto node = pending_.extract(work.launch->id);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

  // Call it when a process begins, because launch ids are unique only within a process.
  void clear() { pending_.clear(); }

 private:
  std::unordered_map<uint64_t, Launcher> pending_;
};

}  // namespace opscope::trace
