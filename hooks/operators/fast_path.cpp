// Every instruction here is paid for each operator. Count them with `make bench BENCH_FLAGS="--only instructions"`.
#include "hooks/operators/fast_path.hpp"

#include <cstring>

#include "hooks/operators/operator_names.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks {
namespace fast_path {
namespace {

using recording::read_counter;
using recording::SpanWriter;

// Set once, before LibTorch gets the callbacks that read these members. LibTorch's lock on its callbacks publishes
// them.
template <bool kTopOnly>
struct Config {
  static inline Callbacks general{};
  static inline size_t schema_offset = 0;
};

// For a call that has no schema, the word at schema_offset points to the call's name instead, and the look-up fails.
template <bool kTopOnly>
[[gnu::flatten]] Context begin(const void* function) {
  const void* schema = nullptr;
  std::memcpy(&schema, static_cast<const char*>(function) + Config<kTopOnly>::schema_offset, sizeof schema);
  const operator_names::Slot* slot = operator_names::find(schema);
  if (slot != nullptr && recording::gate::try_with_writer([&](SpanWriter& writer, size_t used) {
        return (kTopOnly && writer.is_in_operator(true)) ||
               writer.try_begin<read_counter>(used, operator_names::begin_of(*slot), function);
      })) [[likely]] {
    return {nullptr};
  }
  return Config<kTopOnly>::general.begin(function);
}

template <bool kTopOnly>
[[gnu::flatten]] void end(const void* function, void* context) {
  if (context == nullptr && recording::gate::try_with_writer([&](SpanWriter& writer, size_t used) {
        return writer.try_end<read_counter>(used, reinterpret_cast<recording::Key>(function)) ||
               (kTopOnly && !writer.is_open(function));
      })) [[likely]] {
    return;
  }
  Config<kTopOnly>::general.end(function, context);
}

template <bool kTopOnly>
Callbacks make(Callbacks general, size_t schema_offset) noexcept {
  if (Config<kTopOnly>::general.begin == nullptr) {
    Config<kTopOnly>::general = general;
    Config<kTopOnly>::schema_offset = schema_offset;
  }
  return {begin<kTopOnly>, end<kTopOnly>};
}

}  // namespace
}  // namespace fast_path

Callbacks make_fast_path(Callbacks general, size_t schema_offset, bool top_only) noexcept {
  return (top_only ? fast_path::make<true> : fast_path::make<false>)(general, schema_offset);
}

}  // namespace opscope::hooks
