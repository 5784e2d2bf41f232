#include "hooks/loader/libtorch.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <cstdlib>
#include <span>
#include <vector>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "base/file.hpp"

namespace opscope::hooks {
namespace {

namespace fs = std::filesystem;

constexpr std::pair kOldestTorch{2, 8};

std::string build_id_of(const dl_phdr_info& object) {
  const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE || segment.p_align > 4) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const char* at = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    for (const char* end = at + segment.p_memsz; at + sizeof(ElfW(Nhdr)) <= end;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(at);
      const char* description = at + sizeof *note + padded(note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID) return {description, note->n_descsz};
      at = description + padded(note->n_descsz);
    }
  }
  return {};
}

std::string size_and_time_of(const fs::path& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return fmt::format("{} {} {}", path.string(), status.st_size, status.st_mtime);
}

std::optional<int> number_defined_as(const std::string& header, const std::string& macro) {
  const std::string definition = "#define " + macro + " ";
  const size_t at = header.find(definition);
  if (at == std::string::npos) return std::nullopt;
  return static_cast<int>(std::strtol(header.c_str() + at + definition.size(), nullptr, 10));
}

std::string supported_version_in(const fs::path& folder) {
  // The numbers moved to the second file in torch 2.10.
  const std::string header = read_small_file(folder / "torch/csrc/api/include/torch/version.h") +
                             read_small_file(folder / "torch/headeronly/version.h");
  const auto major = number_defined_as(header, "TORCH_VERSION_MAJOR");
  const auto minor = number_defined_as(header, "TORCH_VERSION_MINOR");
  if (!major || !minor) return "unknown";  // The hook checks the version again when it is compiled.
  std::string version =
      fmt::format("{}.{}.{}", *major, *minor, number_defined_as(header, "TORCH_VERSION_PATCH").value_or(0));
  if (std::pair(*major, *minor) < kOldestTorch) {
    throw Failure("torch {0} is not supported: opscope needs {1}.{2} or later; run `pip install 'torch>={1}.{2}'`",
                  version, kOldestTorch.first, kOldestTorch.second);
  }
  return version;
}

}  // namespace

std::optional<LibTorch> find_loaded_libtorch() {
  std::optional<LibTorch> found;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* result) {
        if (std::string_view(object->dlpi_name).find("libtorch_cpu.so") == std::string_view::npos) return 0;
        *static_cast<std::optional<LibTorch>*>(result) = LibTorch{object->dlpi_name, build_id_of(*object)};
        return 1;
      },
      &found);
  if (found && found->build.empty()) found->build = size_and_time_of(found->library);
  return found;
}

TorchHeaders find_headers(const LibTorch& torch) {
  std::vector<fs::path> folders;
  std::error_code ignored;
  if (const std::string asked = environment_variable("OPSCOPE_TORCH_INCLUDE"); !asked.empty()) {
    folders = {asked};
  } else {
    // The headers are beside lib/ for pip, conda and the LibTorch archive, and one level further up for Debian.
    for (const fs::path& library : {fs::absolute(torch.library, ignored), fs::canonical(torch.library, ignored)}) {
      folders.push_back((library.parent_path() / "../include").lexically_normal());
      folders.push_back((library.parent_path() / "../../include").lexically_normal());
    }
  }
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / "ATen/record_function.h", ignored)) return {folder, supported_version_in(folder)};
  }
  throw Failure(
      "{}: cannot find this LibTorch's headers in {}; set OPSCOPE_TORCH_INCLUDE to the folder that holds ATen/",
      torch.library.string(), folders.front().string());
}

bool uses_old_string_abi(const LibTorch& torch) {
  void* library = dlopen(torch.library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  // c10::detail::torchCheckFail, taking the old std::string.
  const bool old = dlsym(library, "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs") != nullptr;
  dlclose(library);
  return old;
}

}  // namespace opscope::hooks
