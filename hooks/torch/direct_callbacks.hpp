// Finds what LibTorch knows of RecordFunction callbacks, so that the core can tell with three loads that opscope's is
// the only one. LibTorch's own function for this copies the list, which costs more than recording an operator does.
// Nothing that is found here is ever written to.
#pragma once

#include <ATen/record_function.h>

#include <array>
#include <cstring>
#include <new>
#include <optional>
#include <vector>

#include "direct_abi.hpp"

namespace opscope::hooks::direct_part {

// The first members of the object in which LibTorch keeps its global callbacks: a counter and a std::vector.
struct GlobalCallbacks {
  size_t version;
  size_t first;
  size_t last;

  // Other threads may be writing the words that are read here.
  GlobalCallbacks now() const {
    return {__atomic_load_n(&version, __ATOMIC_RELAXED), __atomic_load_n(&first, __ATOMIC_RELAXED),
            __atomic_load_n(&last, __ATOMIC_RELAXED)};
  }
  size_t bytes() const { return last - first; }
};
inline constexpr size_t kEntryBytes = sizeof(at::RecordFunctionCallbacks::value_type);

inline at::RecordFunctionCallback idle_callback() {
  at::RecordFunctionCallback callback([](const at::RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); });
  return callback.scopes({at::RecordScope::BUILD_FEATURE});
}

// The object is private to LibTorch, so it is found by its behaviour. A callback is added and removed twice, and only
// one place in LibTorch's data may follow all of that.
inline const GlobalCallbacks* find_global_callbacks(const void* data, size_t size) {
  struct Candidate {
    const GlobalCallbacks* place;
    GlobalCallbacks before;
  };
  std::vector<Candidate> candidates;
  const auto keep_those_that_grew = [&](int entries) {
    std::vector<Candidate> kept;
    for (const auto& [place, before] : candidates) {
      const GlobalCallbacks now = place->now();
      if (now.version == before.version + 1 &&
          now.bytes() == before.bytes() + static_cast<size_t>(entries) * kEntryBytes)
        kept.push_back({place, now});
    }
    candidates = std::move(kept);
  };
  constexpr size_t kMaxEntries = 64;
  at::CallbackHandle handle = at::addGlobalCallback(idle_callback());
  for (size_t at = 0; at + sizeof(GlobalCallbacks) <= size; at += sizeof(size_t)) {
    const auto* place = reinterpret_cast<const GlobalCallbacks*>(static_cast<const char*>(data) + at);
    const GlobalCallbacks now = place->now();
    if (now.bytes() - 1 < kMaxEntries * kEntryBytes && now.bytes() % kEntryBytes == 0)
      candidates.push_back({place, now});
  }
  at::removeCallback(handle);
  keep_those_that_grew(-1);
  handle = at::addGlobalCallback(idle_callback());
  keep_those_that_grew(1);
  at::removeCallback(handle);
  keep_those_that_grew(-1);
  return candidates.size() == 1 ? candidates.front().place : nullptr;
}

inline const ThreadCallbacks* thread_callbacks() noexcept {
  return reinterpret_cast<const ThreadCallbacks*>(&at::get_record_function_tls_());
}

// Whether ThreadCallbacks follows this thread's state through every change. The state is put back afterwards.
inline bool can_view_thread_callbacks() {
  if (sizeof(at::RecordFunctionTLS) != sizeof(ThreadCallbacks)) return false;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the original is changed below.
  const at::RecordFunctionTLS before = at::get_record_function_tls_();
  const auto only_global_ones_run = [view = thread_callbacks()] {
    ThreadCallbacks copy;
    std::memcpy(&copy, view, sizeof copy);
    return copy.only_global_ones_run();
  };
  at::set_record_function_tls_({});
  bool follows = only_global_ones_run();
  at::enableRecordFunction(false);
  follows = follows && !only_global_ones_run();
  at::enableRecordFunction(true);
  at::addThreadLocalCallback(idle_callback());
  follows = follows && !only_global_ones_run();
  at::set_record_function_tls_(before);
  return follows;
}

// Returns the position of the byte that makes a std::optional<at::StepCallbacks> empty when it is 0.
inline std::optional<size_t> find_has_value_offset() {
  using Answer = std::optional<at::StepCallbacks>;
  constexpr size_t kOffset = sizeof(at::StepCallbacks);
  alignas(Answer) std::array<unsigned char, sizeof(Answer)> bytes{};
  bytes.fill(1);
  bytes[kOffset] = 0;
  if (std::launder(reinterpret_cast<const Answer*>(bytes.data()))->has_value()) return std::nullopt;
  return kOffset;
}

}  // namespace opscope::hooks::direct_part
