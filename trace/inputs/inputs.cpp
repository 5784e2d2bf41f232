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

// A link counts even if it leads nowhere. A running job may have removed a file since its folder was listed.
bool is_there(const std::string& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

// A file that is named twice, or is also in a named folder, is opened once: another profiler's is slow to open,
// and has no run id that would show it for a repeat.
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

// Empty if it is read with its recording, whose report then tells of any fault in it.
std::string why_live_file_is_unread(const std::string& path) {
  const std::string recording = fs::path(without_compression_ending(path)).replace_extension();
  const uint64_t id = recording::id_of(File(recording, O_RDONLY | O_NONBLOCK));
  const auto header = recording::read_live_header(path);
  const auto is_compressed = [&](std::string_view ending) { return is_there(recording + std::string(ending)); };
  if (id != 0 && without_compression_ending(path) == path) {
    return !header || header->file.id == id
               ? ""
               : "is the live file of another run than the recording beside it; put it beside its own, or delete it";
  }
  if (id != 0 || std::ranges::any_of(kCompressionEndings, is_compressed)) {
    return "is the live file of a recording, and is read only if neither is compressed; decompress both";
  }
  return fmt::format("is the live file of {}, which is missing or damaged; copy that beside it, or delete it",
                     base_name(recording));
}

// After every input is open, since a subfolder or its files may have been named too.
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
      inputs.unread.push_back(fmt::format("{}: holds traces such as {}, and subfolders are not read; name {} too",
                                          folder, base_name(*path), fs::path(*path).parent_path().string()));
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
    throw Failure("{}: no recording in this folder; name the folder that holds them, or a file", folder);
  throw Failure(
      "{}{}", reasons.front(),
      reasons.size() > 1 ? fmt::format(" ({} more in {} cannot be read either)", reasons.size() - 1, folder) : "");
}

// A snapshot repeats spans of its recording, and so does a copy. Of one run, the recording is read, or else the
// latest snapshot.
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
        fmt::format("{}: it is of the same run as {}; read it on its own", source->path(), kept->path()));
    return true;
  });
}

// An export is often written into the folder that it was made from.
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
        fmt::format("{}: it is an export of {}; read it on its own", source->path(), (*origin)->path()));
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
  if (inputs.sources.empty()) throw Failure("{}: its recordings are gone; try again", paths.front());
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
