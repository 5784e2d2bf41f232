// Keeps the index and the report of a trace on disk, so that its second view opens at once.
#pragma once

#include <filesystem>
#include <string>

#include "base/file.hpp"
#include "cli/read_commands.hpp"

namespace opscope::cli {

// Returns a text that changes with any of the input files, with the part, and with this program.
std::string fingerprint_of(const Inputs& inputs);

// The files of one fingerprint. Without a cache folder that only this user can read, nothing is found or kept.
class ViewCache {
 public:
  explicit ViewCache(const std::string& fingerprint);

  // Returns a closed File if that kind of file is not kept.
  File find(const std::string& kind) const;
  // Returns a file without a name, which keep() can put in the cache.
  File create() const;
  // Also removes the files that were used longest ago, if the cache is too large.
  void keep(const std::string& kind, const File& file) const;

 private:
  std::filesystem::path path_of(const std::string& kind) const { return folder_ / (key_ + "." + kind); }

  std::filesystem::path folder_;  // Empty if there is none.
  std::string key_;
};

}  // namespace opscope::cli
