// Remembers something about each name of one process. Use each object from one thread.
#pragma once

#include <optional>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

template <typename Fact>
class NameCache {
 public:
  template <typename Make>
  Fact get(const Name& name, Make make) {
    if (name.index == Name::kNoIndex) return make();
    if (name.index >= facts_.size()) facts_.resize(name.index + 1);
    std::optional<Fact>& fact = facts_[name.index];
    return fact ? *fact : fact.emplace(make());
  }

  void clear() { facts_.clear(); }

 private:
  std::vector<std::optional<Fact>> facts_;
};

}  // namespace opscope::trace
