// Reads the dynamic section of a library or program that is loaded in this process.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::hooks {

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  size_t size() const { return end - begin; }
  bool operator==(const AddressRange&) const = default;
  bool contains(const void* address) const { return reinterpret_cast<uintptr_t>(address) - begin < size(); }
};

template <typename Target>
Target* at_address(uintptr_t address) {
  return reinterpret_cast<Target*>(address);  // NOLINT(performance-no-int-to-ptr): the loader gives integers.
}

using Prefixes = std::initializer_list<std::string_view>;

// It points into the object, so it is valid only while the object stays loaded.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& object);

  // The names in the entries with this tag, DT_SONAME or DT_NEEDED.
  std::vector<std::string_view> names(int64_t tag) const;
  // Calls visit(symbol, slot) for each slot that the loader fills with the address of a symbol with one of these
  // prefixes.
  void for_each_slot(Prefixes prefixes, const std::function<void(const char*, void**)>& visit) const;
  // The code of a function that the object exports. Empty if there is no such function.
  AddressRange code_of(const char* symbol) const;

  // Takes a reference to the object, so that it is not unloaded before dlclose(), and returns its handle. Returns null
  // if the object is gone. It waits if another thread is still loading the object. This method and the ones below are
  // safe to call at any time.
  void* keep_loaded() const;
  // If an object with this layout is loaded at this address, calls use(bool is_same) while it cannot be unloaded.
  // `is_same` is false if any object was unloaded since this one was found, because it may then be another one.
  void while_loaded(const std::function<void(bool)>& use) const noexcept;

  bool is_program() const { return path_.empty(); }
  AddressRange code() const { return code_; }
  AddressRange variables() const { return variables_; }
  // The pages that the loader made read-only after it had filled them.
  AddressRange sealed() const { return sealed_; }

 private:
  uint64_t value(int64_t tag) const;
  template <typename Item>
  const Item* table(int64_t tag) const;
  std::span<const Elf64_Rela> relocations(int64_t tag, int64_t size_tag, size_t skip) const;

  std::string path_;
  uintptr_t base_;
  uint64_t unloads_;  // How many objects the process had unloaded when this one was found.
  std::span<const Elf64_Dyn> entries_;
  AddressRange code_;
  AddressRange variables_;
  AddressRange sealed_;
};

// Returns the objects for which `is_wanted` is true, the program first. It is called with the loader's lock held.
std::vector<LoadedObject> loaded_objects(const std::function<bool(const LoadedObject&)>& is_wanted);

}  // namespace opscope::hooks
