// A scratch folder for one test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace opscope::tests {

class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "opscope-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

// How many entries a folder of /proc/self has, such as fd or task.
inline size_t count_own(const std::string& what) {
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/" + what), {}));
}

}  // namespace opscope::tests
