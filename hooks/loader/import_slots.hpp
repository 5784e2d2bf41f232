// Intercepts the calls that loaded libraries make to functions of another library, or to their own exported ones.
//
// A library calls an imported function through a slot in its global offset table (GOT), which the dynamic loader fills.
// Storing another address in that slot redirects the library's calls on every thread, without patching any code.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string_view>
#include <vector>

#include "hooks/loader/loaded_object.hpp"

namespace opscope::hooks {

class ImportSlots {
 public:
  // Returns the replacement for a symbol that the loader binds to `function`, or null to leave its slots alone. A
  // replacement must stay valid for good, because other threads may be calling through the slots.
  using Router = std::function<void*(const char* symbol, void* function)>;

  // With kKept, the libraries are kept loaded for good. With kFree, the job can still unload them. The slots of those
  // are left as they are in a forked child, and are not redirected again once any library has been unloaded.
  enum class Libraries { kKept, kFree };
  explicit ImportSlots(Libraries libraries = Libraries::kKept);

  // Adds the slots that `callers` have for symbols with these prefixes, and returns their number. `route` is called
  // once for each symbol.
  size_t add(const std::vector<LoadedObject>& callers, Prefixes prefixes, const Router& route);

  // Points every slot at its replacement. Returns false if some slot is not writable.
  bool redirect() noexcept { return change_all(true); }
  // Puts back what redirect() found in the slots.
  void restore() noexcept { change_all(false); }

 private:
  struct Slot {
    void** address;
    void* function;
    void* replacement;
    void* before;
  };
  struct Caller {
    LoadedObject object;
    std::vector<Slot> slots;
  };

  static bool change_slots(Caller& caller, bool redirects) noexcept;
  bool change_all(bool redirects) noexcept;

  Libraries libraries_;
  pid_t process_;
  std::vector<Caller> callers_;
};

}  // namespace opscope::hooks
