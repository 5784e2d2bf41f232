// Finds the other files of this installation, relative to the program's own path.
#pragma once

#include <filesystem>

#include "base/failure.hpp"

namespace opscope::cli {

inline std::filesystem::path install_prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

inline std::filesystem::path library_path() {
  auto path = install_prefix() / "lib/libopscope.so";
  if (!std::filesystem::exists(path)) throw Failure("{}: is missing; reinstall opscope", path.string());
  return path;
}

}  // namespace opscope::cli
