// Maps the name ids in a recording's records to the model's Name objects, which are created on first use.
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

  // Returns an unused Name::index, for a name that does not come from a name id.
  uint32_t take_index() { return indices_++; }

  // Returns the bytes of an interned detail, such as a frame or a module's path. Empty if the recording lost them.
  std::string_view detail(recording::NameId id) const {
    const auto found = contents_.names.find(id);
    return found != contents_.names.end() ? std::string_view(found->second.text) : std::string_view();
  }

 private:
  // Ids below this are cached in a vector, which covers every id that a writer assigns. Larger ids occur only in
  // damaged files, and must not make the vector grow.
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
