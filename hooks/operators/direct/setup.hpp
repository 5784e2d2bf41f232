// Prepares the direct hook for this process, and proves that it works there. Calls must not overlap.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "hooks/loader/import_slots.hpp"
#include "hooks/torch/direct_abi.hpp"

namespace opscope::hooks::direct {

class Setup {
 public:
  // Why this process cannot use the direct hook. Empty if it can, and only then may the slots be switched on.
  const std::string& refusal() const { return refusal_; }
  const DirectPart& part() const { return *part_; }

  // Finds the slots of the libraries other than LibTorch's own. A library that is loaded later takes the callback.
  void find_extensions();
  // Redirects or restores the slots. If a slot cannot be written, its calls take the callback.
  void switch_slots(bool on) noexcept;

 private:
  friend Setup& set_up();

  void prepare();
  void* wrapper_for(const char* symbol, void* function);

  std::string refusal_;
  const DirectPart* part_ = nullptr;
  std::optional<LoadedObject> libtorch_;
  std::unordered_map<void*, void*> wrappers_;  // By function. Null for an operator that is not wrapped.
  void* wrapped_as_strided_ = nullptr;
  ImportSlots own_slots_;
  ImportSlots extensions_slots_;
  bool is_on_ = false;
};

// The first call does the work, which may include compiling. The result lasts as long as the process.
Setup& set_up();
// Returns null before the first set_up().
Setup* existing_setup() noexcept;

}  // namespace opscope::hooks::direct
