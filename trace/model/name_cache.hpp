// Caches one computed value for each span name, by Name::index. Indices are unique only within a process, so clear the
// cache between processes.
#pragma once

#include <optional>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

template <typename Cached>
class NameCache {
 public:
  template <typename Make>
  Cached get(const Name& name, Make make) {
    if (name.index == Name::kNoIndex) return make();
    if (name.index >= values_.size()) values_.resize(name.index + 1);
    std::optional<Cached>& value = values_[name.index];
    return value ? *value : value.emplace(make());
  }

  void clear() { values_.clear(); }

 private:
  std::vector<std::optional<Cached>> values_;
};

}  // namespace opscope::trace
