#include "trace/inputs/folder.hpp"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>

#include "base/failure.hpp"
#include "recording/live/live_reader.hpp"
#include "trace/inputs/file_names.hpp"

namespace opscope::trace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxEntriesSearched = 4000;

// Returns the file's name with each number replaced by '/', so that rank2.json and rank10.json give the same pattern.
std::string without_numbers(std::string_view path) {
  std::string pattern;
  for (const char byte : without_compression_ending(base_name(path))) {
    const bool is_digit = byte >= '0' && byte <= '9';
    if (!is_digit || !pattern.ends_with('/')) pattern += is_digit ? '/' : byte;
  }
  return pattern;
}

// The name .opscope.live is enough, because the file may be unreadable: it can be a link to a disk that is gone.
bool is_live_file(const std::string& path) {
  const std::string_view plain = without_compression_ending(path);
  return plain.ends_with(".opscope.live") || (plain.ends_with(".live") && recording::read_live_header(path));
}

}  // namespace

FolderListing list_folder(const std::string& folder, const Opener& opener) {
  std::error_code error;
  std::vector<fs::path> paths(fs::directory_iterator(folder, error), {});
  if (error) throw Failure("{}: cannot list the folder: {}", folder, error.message());
  std::sort(paths.begin(), paths.end());

  FolderListing listing;
  std::vector<std::string> others;
  std::set<std::string> patterns;
  for (const std::string path : paths) {
    if (base_name(path).starts_with("._")) continue;  // macOS stores another file's attributes in such a file.
    if (fs::is_directory(path, error)) {
      if (!base_name(path).starts_with('.')) listing.subfolders.push_back(path);
    } else if (is_live_file(path)) {
      listing.live_files.push_back(path);
    } else if (fs::is_other(path, error) ? may_be_named_as_trace(path) : opener.is_input(path)) {
      listing.inputs.push_back(path);
      patterns.insert(without_numbers(path));
    } else {
      others.push_back(path);
    }
  }
  // If rank1.json is a trace, then rank2.json was meant to be one too, whatever it holds.
  for (const std::string& path : others) {
    const std::string_view plain = without_compression_ending(path);
    const bool is_copy = plain != path && fs::exists(plain, error);
    const std::string pattern = without_numbers(path);
    if (!is_copy && pattern.find('/') != pattern.npos && patterns.contains(pattern)) listing.inputs.push_back(path);
  }
  std::sort(listing.inputs.begin(), listing.inputs.end());
  return listing;
}

std::optional<std::string> find_trace_below(const std::string& folder, const Opener& opener,
                                            const std::function<bool(const std::string& path)>& is_wanted) {
  size_t searched = 0;
  for (std::deque<fs::path> left{folder}; !left.empty(); left.pop_front()) {
    std::error_code error;
    for (fs::directory_iterator entry(left.front(), error), end; entry != end; entry.increment(error)) {
      if (++searched > kMaxEntriesSearched) return std::nullopt;
      const std::string path = entry->path();
      if (base_name(path).starts_with('.')) continue;
      if (entry->is_directory(error)) {
        left.emplace_back(path);
      } else if (entry->is_regular_file(error) && opener.is_clearly_input(path) && is_wanted(path)) {
        return path;
      }
    }
  }
  return std::nullopt;
}

}  // namespace opscope::trace
