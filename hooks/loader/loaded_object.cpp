#include "hooks/loader/loaded_object.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace opscope::hooks {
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

// The loader holds a lock during the calls, so nothing may be thrown. Returns false if memory ran out.
template <typename Visit>
bool for_each_object(Visit visit) noexcept {
  const auto call = [](dl_phdr_info* info, size_t /*size*/, void* data) noexcept {
    try {
      (*static_cast<Visit*>(data))(*info);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  return dl_iterate_phdr(call, &visit) == 0;
}

}  // namespace

LoadedObject::LoadedObject(const dl_phdr_info& object)
    : path_(object.dlpi_name), base_(object.dlpi_addr), unloads_(object.dlpi_subs) {
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    const AddressRange range{base_ + segment.p_vaddr, base_ + segment.p_vaddr + segment.p_memsz};
    if (segment.p_type == PT_DYNAMIC) {
      const auto* first = at_address<const Elf64_Dyn>(range.begin);
      size_t count = 0;
      while (first[count].d_tag != DT_NULL) ++count;
      entries_ = {first, count};
    }
    if (segment.p_type == PT_GNU_RELRO) sealed_ = {page_of(range.begin), page_of(range.end)};
    if (segment.p_type != PT_LOAD) continue;
    if ((segment.p_flags & PF_X) != 0) code_ = {code_.size() == 0 ? range.begin : code_.begin, range.end};
    // Of the writable segments, the one that ends in zeroed memory has the variables.
    if ((segment.p_flags & PF_W) != 0 && segment.p_memsz > segment.p_filesz) variables_ = range;
  }
  variables_.begin = std::min(std::max(page_of(variables_.begin), sealed_.end), variables_.end);
}

uint64_t LoadedObject::value(int64_t tag) const {
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](auto& entry) { return entry.d_tag == tag; });
  return found != entries_.end() ? found->d_un.d_val : 0;
}

// Some loaders add the base to these entries, and some do not.
template <typename Item>
const Item* LoadedObject::table(int64_t tag) const {
  const uintptr_t address = value(tag);
  return at_address<const Item>(address < base_ ? base_ + address : address);
}

std::span<const Elf64_Rela> LoadedObject::relocations(int64_t tag, int64_t size_tag, size_t skip) const {
  const std::span all(table<Elf64_Rela>(tag), value(size_tag) / sizeof(Elf64_Rela));
  return all.subspan(std::min(skip, all.size()));
}

std::vector<std::string_view> LoadedObject::names(int64_t tag) const {
  std::vector<std::string_view> found;
  for (const Elf64_Dyn& entry : entries_) {
    if (entry.d_tag == tag) found.emplace_back(table<char>(DT_STRTAB) + entry.d_un.d_val);
  }
  return found;
}

void LoadedObject::for_each_slot(Prefixes prefixes, const std::function<void(const char*, void**)>& visit) const {
  const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
  const char* texts = table<char>(DT_STRTAB);
  // Skip the first DT_RELACOUNT relocations. They are the majority, and name no symbol.
  for (const auto part :
       {relocations(DT_JMPREL, DT_PLTRELSZ, 0), relocations(DT_RELA, DT_RELASZ, value(DT_RELACOUNT))}) {
    for (const Elf64_Rela& relocation : part) {
      if (!fills_a_slot(relocation)) continue;
      const char* symbol = texts + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      const auto starts_symbol = [&](auto prefix) { return std::strncmp(symbol, prefix.data(), prefix.size()) == 0; };
      if (std::ranges::any_of(prefixes, starts_symbol)) visit(symbol, at_address<void*>(base_ + relocation.r_offset));
    }
  }
}

// This looks the symbol up in the object's GNU hash table. dladdr1() gives a size too, but it searches all of the
// object's symbols, and LibTorch has a hundred thousand.
AddressRange LoadedObject::code_of(const char* symbol) const {
  if (value(DT_GNU_HASH) == 0) return {};
  const auto* header = table<uint32_t>(DT_GNU_HASH);
  const uint32_t bucket_count = header[0];
  const uint32_t first_hashed = header[1];
  const uint32_t* buckets = header + 4 + 2 * size_t{header[2]};  // They follow a Bloom filter of 64-bit words.
  uint32_t hash = 5381;
  for (const char letter : std::string_view(symbol)) hash = hash * 33 + static_cast<uint8_t>(letter);
  for (uint32_t index = buckets[hash % bucket_count]; index >= first_hashed && index != 0; ++index) {
    const Elf64_Sym& found = table<Elf64_Sym>(DT_SYMTAB)[index];
    const uint32_t link = buckets[bucket_count + index - first_hashed];  // The hash, with a last bit that ends a chain.
    if ((link ^ hash) <= 1 && std::strcmp(table<char>(DT_STRTAB) + found.st_name, symbol) == 0)
      return {base_ + found.st_value, base_ + found.st_value + found.st_size};
    if ((link & 1) != 0) break;
  }
  return {};
}

void* LoadedObject::keep_loaded() const {
  void* handle = dlopen(is_program() ? nullptr : path_.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  if (handle == nullptr || (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr == base_)) return handle;
  dlclose(handle);
  return nullptr;
}

void LoadedObject::while_loaded(const std::function<void(bool)>& use) const noexcept {
  for_each_object([&](const dl_phdr_info& info) {
    if (info.dlpi_addr != base_ || info.dlpi_name != path_) return;
    const LoadedObject now(info);
    if (now.code_ == code_ && now.variables_ == variables_ && now.sealed_ == sealed_) use(now.unloads_ == unloads_);
  });
}

std::vector<LoadedObject> loaded_objects(const std::function<bool(const LoadedObject&)>& is_wanted) {
  std::vector<LoadedObject> found;
  const bool is_whole = for_each_object([&](const dl_phdr_info& info) {
    if (LoadedObject object(info); is_wanted(object)) found.push_back(std::move(object));
  });
  if (!is_whole) throw std::bad_alloc();
  return found;
}

}  // namespace opscope::hooks
