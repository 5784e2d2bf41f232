// Creates temporary files, and lists folders.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/file.hpp"

namespace opscope {

// Returns the folder's entries. On an error, it returns the entries that it has read so far.
inline std::vector<std::filesystem::path> paths_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

// Returns TMPDIR if that names a folder, and /tmp otherwise.
inline std::filesystem::path temporary_folder() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  return error ? "/tmp" : std::filesystem::absolute(folder);
}

// Creates an unnamed file in temporary_folder(). On failure the File converts to false, and errno says why.
inline File scratch_file() {
  std::string path = temporary_folder() / "opscope-XXXXXX";
  File file = File::adopt(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

}  // namespace opscope
