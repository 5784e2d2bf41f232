#include "trace/inputs/inputs.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/failure.hpp"
#include "base/parallel.hpp"
#include "recording/live/live_reader.hpp"
#include "recording/read/file_state.hpp"
#include "trace/inputs/file_names.hpp"
#include "trace/inputs/folder.hpp"

namespace opscope::trace {
namespace {

namespace fs = std::filesystem;

// Whether the path exists, even as a dangling link. A running job may have removed a file since its folder was listed.
bool is_there(const std::string& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

// Returns false for a file that was seen before, because it was named twice or is also in a named folder. Such a file
// is opened only once: another profiler's file is slow to open, and has no run id by which leave_out_repeats() could
// detect it.
bool is_new_file(const std::string& path, std::set<std::string>& real_paths) {
  std::error_code error;
  const std::string real_path = fs::canonical(path, error).string();
  return error || real_paths.insert(real_path).second;
}

void open_all(std::vector<std::string> paths, const Opener& opener, std::set<std::string>& real_paths, Inputs& inputs) {
  std::erase_if(paths, [&](const std::string& path) { return !is_new_file(path, real_paths); });
  std::vector<std::unique_ptr<Source>> opened(paths.size());
  std::vector<std::string> failures(paths.size());
  in_parallel(paths.size(), [&](size_t at) {
    try {
      opened[at] = opener.open(paths[at]);
    } catch (const Failure& failure) {
      failures[at] = failure.what();
    }
  });
  for (size_t at = 0; at < paths.size(); ++at) {
    if (opened[at]) {
      inputs.sources.push_back(std::move(opened[at]));
    } else if (is_there(paths[at])) {
      inputs.unread.push_back(failures[at]);
    }
  }
}

// Returns why the live file will not be read. Returns an empty string if it is read together with its recording, whose
// FileInfo then reports any fault in it.
std::string why_live_file_is_unread(const std::string& path) {
  const std::string recording = fs::path(without_compression_ending(path)).replace_extension();
  const uint64_t id = recording::id_of(File(recording, O_RDONLY | O_NONBLOCK));
  const auto header = recording::read_live_header(path);
  const auto is_compressed = [&](std::string_view ending) { return is_there(recording + std::string(ending)); };
  if (id != 0 && without_compression_ending(path) == path) {
    return !header || header->file.id == id ? ""
                                            : "is the live file of another run than the recording beside it; move it "
                                              "next to the recording of its own run, or delete it";
  }
  if (id != 0 || std::ranges::any_of(kCompressionEndings, is_compressed)) {
    return "is the live file of a recording, and is read only if neither file is compressed; decompress both";
  }
  return fmt::format(
      "is the live file of {}, which is missing or damaged; copy that recording into the same folder, or delete the "
      "live file",
      base_name(recording));
}

// Lists the folder's live files and subfolders that hold unread traces. Call it after all inputs are open, because the
// user may have named a subfolder or its files too.
void note_unread(const FolderListing& listing, const Opener& opener, std::set<std::string> real_paths, Inputs& inputs) {
  for (const std::string& path : listing.live_files) {
    const std::string reason = why_live_file_is_unread(path);
    if (!reason.empty() && is_there(path)) inputs.unread.push_back(fmt::format("{}: {}", path, reason));
  }
  const auto is_unread = [&](const std::string& path) {
    const uint64_t id = recording::id_of(File(path, O_RDONLY | O_NONBLOCK));
    const auto repeats = [&](const auto& source) { return source->run_id() == id; };
    return is_new_file(path, real_paths) && std::ranges::none_of(inputs.sources, repeats);
  };
  for (const std::string& folder : listing.subfolders) {
    if (const auto path = find_trace_below(folder, opener, is_unread)) {
      inputs.unread.push_back(
          fmt::format("{}: holds traces such as {}, and subfolders are not read; add {} to the inputs", folder,
                      base_name(*path), fs::path(*path).parent_path().string()));
    }
  }
}

void require_a_source(const std::string& folder, const FolderListing& listing, const Inputs& inputs) {
  const auto is_unread = [&](const std::string& path) {
    return std::ranges::any_of(inputs.unread, [&](const std::string& line) { return line.starts_with(path + ": "); });
  };
  if (!std::ranges::all_of(listing.inputs, is_unread)) return;
  std::vector<std::string> reasons;
  std::ranges::copy_if(inputs.unread, std::back_inserter(reasons),
                       [&](auto& line) { return line.starts_with((fs::path(folder) / "").string()); });
  if (reasons.empty())
    throw Failure("{}: no recording in this folder; name a recording, or the folder that holds the recordings", folder);
  throw Failure(
      "{}{}", reasons.front(),
      reasons.size() > 1 ? fmt::format(" ({} more in {} cannot be read either)", reasons.size() - 1, folder) : "");
}

// Keeps one source per run, because a snapshot or a copy repeats the spans of its recording. The recording is
// preferred, and otherwise the latest snapshot.
void leave_out_repeats(Inputs& inputs) {
  std::map<uint64_t, Source*> best;
  const auto rank = [](Source& source) { return std::pair(!source.is_snapshot(), source.duration_ns()); };
  for (const auto& source : inputs.sources) {
    const auto [entry, is_new] = best.try_emplace(source->run_id(), source.get());
    if (!is_new && rank(*source) > rank(*entry->second)) entry->second = source.get();
  }
  std::erase_if(inputs.sources, [&](const auto& source) {
    const Source* kept = best[source->run_id()];
    if (kept == source.get()) return false;
    inputs.repeats.push_back(
        fmt::format("{}: it is from the same run as {}, so its spans would count twice; to read it, name it alone",
                    source->path(), kept->path()));
    return true;
  });
}

// Leaves out an export if its origin is among the inputs. Users often export into the folder that holds the recordings.
void leave_out_exports(Inputs& inputs) {
  const auto overlap = [](Source& a, Source& b) {
    const double apart_ns = static_cast<double>(a.start_wall_ns()) - static_cast<double>(b.start_wall_ns());
    return apart_ns <= static_cast<double>(b.duration_ns()) && -apart_ns <= static_cast<double>(a.duration_ns());
  };
  for (auto& source : inputs.sources) {
    if (!source->is_export()) continue;
    const auto origin = std::find_if(inputs.sources.begin(), inputs.sources.end(), [&](const auto& other) {
      return other && !other->is_export() &&
             (other->start_wall_ns() == source->start_wall_ns() ||
              (other->process().pid == source->process().pid && overlap(*source, *other)));
    });
    if (origin == inputs.sources.end()) continue;
    inputs.repeats.push_back(
        fmt::format("{}: it is an export of {}, so its spans would count twice; to read it, name it alone",
                    source->path(), (*origin)->path()));
    source.reset();
  }
  std::erase(inputs.sources, nullptr);
}

}  // namespace

Inputs open_inputs(const std::vector<std::string>& paths, const Opener& opener) {
  if (paths.empty()) throw BadUsage("no input; name a recording or a folder of them");
  Inputs inputs;
  std::set<std::string> real_paths;
  std::vector<std::pair<std::string, FolderListing>> folders;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      inputs.has_folder = true;
      open_all(folders.emplace_back(path, list_folder(path, opener)).second.inputs, opener, real_paths, inputs);
    } else if (is_new_file(path, real_paths)) {
      inputs.sources.push_back(opener.open(path));
    }
  }
  for (const auto& [folder, listing] : folders) {
    note_unread(listing, opener, real_paths, inputs);
    require_a_source(folder, listing, inputs);
  }
  if (inputs.sources.empty())
    throw Failure("{}: the recordings in this folder were removed while they were being opened; try again",
                  paths.front());
  sort_by_start(inputs.sources);
  leave_out_repeats(inputs);
  leave_out_exports(inputs);
  return inputs;
}

void sort_by_start(Sources& sources) {
  std::stable_sort(sources.begin(), sources.end(),
                   [](const auto& a, const auto& b) { return a->start_wall_ns() < b->start_wall_ns(); });
}

}  // namespace opscope::trace
