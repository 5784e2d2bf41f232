// The slots through which loaded libraries call a function, which the dynamic loader fills. Storing another address in
// one redirects that library's calls, on every thread, and changes no code. Use each object from one thread at a time.
#pragma once

#include <string_view>
#include <vector>

namespace opscope::hooks {

class ImportSlots {
 public:
  enum class Callers { kItsOwnLibrary, kOtherLibraries };

  ImportSlots() = default;
  // Finds them for `symbol`, which a library whose name starts with `library` defines. Those that have one stay loaded.
  ImportSlots(std::string_view library, const char* symbol, Callers callers);

  bool empty() const { return slots_.empty(); }
  void* function() const { return function_; }

  // Other threads may be calling through the slots, so `replacement` must last. False if some slot is not writable.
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
