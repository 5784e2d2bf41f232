// Intercepts the calls that loaded libraries make to one function.
//
// A library calls an imported function through a slot in its global offset table (GOT), which the dynamic loader fills.
// Storing another address in that slot redirects the library's calls on every thread, without patching any code.
#pragma once

#include <string_view>
#include <vector>

namespace opscope::hooks {

class ImportSlots {
 public:
  enum class Callers { kItsOwnLibrary, kOtherLibraries };

  ImportSlots() = default;
  // Finds the slots for `symbol`, which is defined by a library whose name starts with `library`. Every library that
  // has such a slot is kept loaded from then on.
  ImportSlots(std::string_view library, const char* symbol, Callers callers);

  bool empty() const { return slots_.empty(); }
  void* function() const { return function_; }

  // Points every slot at `replacement`, which must stay valid for good, because other threads may be calling through
  // the slots. Returns false if some slot is not writable.
  bool redirect(void* replacement) const noexcept;
  void restore() const noexcept { redirect(function_); }

  struct Slot {
    void** address;
    bool read_only;
  };

 private:
  std::vector<Slot> slots_;
  void* function_ = nullptr;
};

}  // namespace opscope::hooks
