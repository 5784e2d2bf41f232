// A recording's name ids as the model's names. Use it from one thread.
#pragma once

#include <fmt/format.h>

#include <unordered_map>
#include <vector>

#include "recording/read/reader.hpp"
#include "trace/model/events.hpp"

namespace opscope::trace {

inline Category category_of(recording::Category category) {
  return category == recording::Category::kScope ? Category::kScope : Category::kOperator;
}

class RecordedNames {
 public:
  explicit RecordedNames(const recording::Contents& contents) : contents_(contents) {}

  const Name& operator[](recording::NameId id) {
    if (id < by_small_id_.size() && by_small_id_[id] != nullptr) [[likely]] {
      return *by_small_id_[id];
    }
    return add(id);
  }

  // An index for a name of another kind, which no id shares.
  uint32_t take_index() { return indices_++; }

  // The bytes of an interned detail. Empty if they are lost.
  std::string_view detail(recording::NameId id) const {
    const auto found = contents_.names.find(id);
    return found != contents_.names.end() ? std::string_view(found->second.text) : std::string_view();
  }

 private:
  // Above every id that a writer gives. A damaged file's larger ones must not size the table.
  static constexpr recording::NameId kSmallIds = recording::kMaxNames + 1;

  [[gnu::noinline]] const Name& add(recording::NameId id) {
    const auto [entry, is_new] = by_id_.try_emplace(id);
    Name& name = entry->second;
    if (is_new) {
      const auto found = contents_.names.find(id);
      const bool known = found != contents_.names.end();
      name = {known ? category_of(found->second.category)
                    : (id == recording::kInlineName ? Category::kScope : Category::kOperator),
              known ? found->second.text
                    : (id == recording::kInlineName ? "(other names)" : fmt::format("(lost name {})", id)),
              take_index()};
    }
    if (id < kSmallIds) {
      if (id >= by_small_id_.size()) by_small_id_.resize(id + 1);
      by_small_id_[id] = &name;
    }
    return name;
  }

  const recording::Contents& contents_;
  std::unordered_map<recording::NameId, Name> by_id_;
  std::vector<const Name*> by_small_id_;
  uint32_t indices_ = 0;
};

}  // namespace opscope::trace
