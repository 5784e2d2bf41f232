// Finds the LibTorch that this process has loaded, and its headers. Any thread may call these.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace opscope::hooks {

struct LibTorch {
  std::filesystem::path library;  // libtorch_cpu.so
  std::string build;              // Differs between any two builds.
};

std::optional<LibTorch> find_loaded_libtorch();

struct TorchHeaders {
  std::filesystem::path folder;
  std::string version;
};

// Throws if the headers are missing, or if their version is not supported.
TorchHeaders find_headers(const LibTorch& torch);

// Whether this LibTorch was built with _GLIBCXX_USE_CXX11_ABI=0.
bool uses_old_string_abi(const LibTorch& torch);

}  // namespace opscope::hooks
