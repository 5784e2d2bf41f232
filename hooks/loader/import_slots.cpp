#include "hooks/loader/import_slots.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <span>
#include <string>

namespace opscope::hooks {
namespace import_slots {
namespace {

bool fills_a_slot(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
#if defined(__aarch64__)
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#elif defined(__x86_64__)
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#else
  return static_cast<void>(type), false;
#endif
}

uintptr_t page_of(uintptr_t address) { return address & ~(static_cast<uintptr_t>(getpagesize()) - 1); }

template <typename Target>
Target* at_address(uintptr_t address) {
  return reinterpret_cast<Target*>(address);  // NOLINT(performance-no-int-to-ptr): the loader gives integers.
}

// The dynamic section of a loaded library or program.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& object) : base_(object.dlpi_addr) {
    for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
      const uintptr_t start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_DYNAMIC) {
        const auto* first = at_address<const Elf64_Dyn>(start);
        size_t count = 0;
        while (first[count].d_tag != DT_NULL) ++count;
        entries_ = {first, count};
      }
      if (segment.p_type == PT_GNU_RELRO) read_only_ = {page_of(start), page_of(start + segment.p_memsz)};
    }
  }

  // Whether an entry with this tag, DT_SONAME or DT_NEEDED, starts with `library`.
  bool names(int64_t tag, std::string_view library) const {
    const char* texts = table<char>(DT_STRTAB);
    return std::any_of(entries_.begin(), entries_.end(), [&](const Elf64_Dyn& entry) {
      return entry.d_tag == tag && std::string_view(texts + entry.d_un.d_val).starts_with(library);
    });
  }

  std::vector<ImportSlots::Slot> slots_for(const char* symbol) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const char* texts = table<char>(DT_STRTAB);
    std::vector<ImportSlots::Slot> slots;
    // Skip the first DT_RELACOUNT relocations. They are the majority, and name no symbol.
    for (const auto part :
         {relocations(DT_JMPREL, DT_PLTRELSZ, 0), relocations(DT_RELA, DT_RELASZ, value(DT_RELACOUNT))}) {
      for (const Elf64_Rela& relocation : part) {
        if (!fills_a_slot(relocation)) continue;
        if (std::strcmp(texts + symbols[ELF64_R_SYM(relocation.r_info)].st_name, symbol) != 0) continue;
        const uintptr_t address = base_ + relocation.r_offset;
        slots.push_back({at_address<void*>(address), address >= read_only_.first && address < read_only_.second});
      }
    }
    return slots;
  }

 private:
  uint64_t value(int64_t tag) const {
    const auto found = std::find_if(entries_.begin(), entries_.end(), [&](auto& entry) { return entry.d_tag == tag; });
    return found != entries_.end() ? found->d_un.d_val : 0;
  }

  // Some loaders add the base to these entries, and some do not.
  template <typename Item>
  const Item* table(int64_t tag) const {
    const uintptr_t address = value(tag);
    return at_address<const Item>(address < base_ ? base_ + address : address);
  }

  std::span<const Elf64_Rela> relocations(int64_t tag, int64_t size_tag, size_t skip) const {
    const std::span all(table<Elf64_Rela>(tag), value(size_tag) / sizeof(Elf64_Rela));
    return all.subspan(std::min(skip, all.size()));
  }

  uintptr_t base_;
  std::span<const Elf64_Dyn> entries_;
  std::pair<uintptr_t, uintptr_t> read_only_{};
};

struct Caller {
  std::string path;
  uintptr_t base;
  std::vector<ImportSlots::Slot> slots;
};

struct Search {
  int64_t tag;
  std::string_view library;
  const char* symbol;
  std::vector<Caller> callers{};
  bool out_of_memory = false;
};

// The callback for dl_iterate_phdr(). The loader holds a lock during the call, so nothing may be thrown.
int visit_object(dl_phdr_info* info, size_t /*size*/, void* data) noexcept {
  Search& search = *static_cast<Search*>(data);
  try {
    const LoadedObject object(*info);
    if (!object.names(search.tag, search.library)) return 0;
    auto slots = object.slots_for(search.symbol);
    if (!slots.empty()) search.callers.push_back({info->dlpi_name, info->dlpi_addr, std::move(slots)});
  } catch (const std::bad_alloc&) {
    search.out_of_memory = true;
  }
  return 0;
}

// Takes a reference to the library, so that it is never unloaded. dlopen() also waits if another thread is still
// loading the library, during which its slots must not be changed.
void* keep_loaded(const Caller& caller) {
  void* handle = dlopen(caller.path.empty() ? nullptr : caller.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  return handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == caller.base ? handle
                                                                                                       : nullptr;
}

}  // namespace
}  // namespace import_slots

ImportSlots::ImportSlots(std::string_view library, const char* symbol, Callers callers)
    : function_(dlsym(RTLD_DEFAULT, symbol)) {
  import_slots::Search search{callers == Callers::kItsOwnLibrary ? DT_SONAME : DT_NEEDED, library, symbol};
  dl_iterate_phdr(import_slots::visit_object, &search);
  if (search.out_of_memory) throw std::bad_alloc();
  for (const import_slots::Caller& caller : search.callers) {
    void* handle = import_slots::keep_loaded(caller);
    if (handle == nullptr) continue;
    // The address is not read from the slot. With lazy binding, a slot points to the loader until the first call, and
    // calling the loader would overwrite our replacement.
    if (function_ == nullptr) function_ = dlsym(handle, symbol);
    if (function_ != nullptr) slots_.insert(slots_.end(), caller.slots.begin(), caller.slots.end());
  }
}

bool ImportSlots::redirect(void* replacement) const noexcept {
  bool all = true;
  for (const Slot& slot : slots_) {
    void* page = import_slots::at_address<void>(import_slots::page_of(reinterpret_cast<uintptr_t>(slot.address)));
    if (slot.read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) {
      all = false;
      continue;
    }
    // The release store publishes the state that the replacement needs, as far as the caller's plain load allows.
    std::atomic_ref(*slot.address).store(replacement, std::memory_order_release);
    if (slot.read_only) mprotect(page, 1, PROT_READ);
  }
  return all;
}

}  // namespace opscope::hooks
