#include "importers/open.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/failure.hpp"
#include "importers/chrome/reader.hpp"
#include "importers/files/compressed_recording.hpp"
#include "importers/files/packaging.hpp"
#include "importers/paddle/reader.hpp"
#include "importers/table/table_source.hpp"
#include "trace/inputs/file_names.hpp"
#include "trace/inputs/recording_magic.hpp"

namespace opscope::importers {
namespace {

struct ReadableFormat {
  bool (*may_be)(Input& input);  // The loose test, for a file that is being opened.
  bool (*is)(Input& input);      // The strict test, which decides whether a file in a folder is a trace.
  FillTable fill;
};

constexpr std::array<ReadableFormat, 2> kReadableFormats{{
    {starts_as_json, starts_as_chrome_trace, read_chrome},
    {starts_as_paddle_dump, starts_as_paddle_dump, read_paddle},
}};

const ReadableFormat* format_of(Input& input, bool (*ReadableFormat::*test)(Input&)) {
  for (const ReadableFormat& format : kReadableFormats) {
    if ((format.*test)(input)) return &format;
  }
  return nullptr;
}

// True for a recording, and for a path that is missing, empty or not a regular file: the recording reader has the error
// messages for those cases.
bool is_for_recording_reader(const std::string& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  return !file || !file.is_regular() || file.size() == 0 || trace::starts_as_recording(file);
}

bool starts_as_trace(Input& input) {
  return trace::starts_as_recording(input.window()) || format_of(input, &ReadableFormat::is) != nullptr;
}

bool starts_as_binary(Input& input) {
  return std::ranges::any_of(input.window().substr(0, 256), [](char byte) { return byte >= 0 && byte < '\t'; });
}

// Whether a file that does not start like a trace may be a damaged one, judging by its name and its first bytes.
bool may_be_damaged_trace(Input& input) {
  const std::string_view name = trace::base_name(input.path());
  const std::string_view plain = trace::without_compression_ending(name);
  if (!trace::may_be_named_as_trace(name)) {
    // The name may be a trace's name plus an extension that opscope does not know, as in rank1.json.sz.
    return trace::may_be_named_as_trace(name.substr(0, name.rfind('.'))) && starts_as_binary(input);
  }
  if (input.window().empty() || !input.damage().empty() ||
      (plain != name && !input.is_compressed() && !starts_as_json(input)))
    return true;
  return plain.ends_with(".json") && (starts_as_binary(input) || may_be_cut_chrome_trace(input));
}

bool looks_like_trace(const std::string& path) try {
  const bool is_hidden = trace::base_name(path).starts_with('.');
  if (is_for_recording_reader(path)) {
    return trace::kRecordingOpener.is_input(path) ||
           ((trace::may_be_named_as_trace(path) || is_named_as_archive(path)) && !is_hidden);
  }
  Input input(path);
  if (starts_as_trace(input)) return true;
  const std::optional<Packaging> packaging = packaging_of(input);
  if (is_hidden) return false;
  if (packaging && packaging->is_archive) return may_hold_other_traces(input);
  if (is_named_as_archive(path) && !input.damage().empty()) return true;
  // Skip a compressed file whose decompressed copy lies beside it, as `xz -dk` leaves them.
  const std::string_view plain = trace::without_compression_ending(path);
  if (std::error_code ignored; plain != path && std::filesystem::exists(plain, ignored)) return false;
  return trace::is_named_as_trace(path) || may_be_damaged_trace(input);
} catch (const Failure&) {
  return true;  // Opening the file will fail in the same way, and that failure is reported to the user.
}

bool is_clearly_trace(const std::string& path) try {
  if (trace::is_named_as_trace(path)) return true;
  if (!trace::may_be_named_as_trace(path)) return false;
  Input input(path);
  // An empty config.json is normal in a checkpoint's folder, but an empty rank1.json is probably a damaged trace.
  const bool is_numbered = trace::base_name(path).find_first_of("0123456789") != std::string_view::npos;
  return starts_as_trace(input) || (is_numbered && may_be_damaged_trace(input));
} catch (const Failure&) {
  return false;
}

std::unique_ptr<trace::Source> open_any(const std::string& path) {
  if (const File file(path, O_RDONLY | O_NONBLOCK); file.is_regular() && file.size() == 0) {
    throw Failure("{}: is empty; its writer may have died or run out of disk space, so record or copy it again", path);
  }
  if (std::error_code ignored; std::filesystem::is_symlink(path, ignored) && !std::filesystem::exists(path, ignored)) {
    throw Failure("{}: is a link to {}, which is not there; copy the file itself", path,
                  std::filesystem::read_symlink(path, ignored).string());
  }
  if (is_for_recording_reader(path)) return trace::open_recording(path);
  Input input(path);
  if (trace::starts_as_recording(input.window())) return open_compressed_recording(path);
  // Check for archives before JSON and Paddle: a tar file starts with a member's name, which can look like anything.
  if (const auto packaging = packaging_of(input)) throw Failure("{}: {}", path, packaging->what_to_do);
  if (const ReadableFormat* format = format_of(input, &ReadableFormat::may_be)) return open_table(path, format->fill);
  if (!input.damage().empty()) throw Failure("{}: {}; copy the file again", path, input.damage());
  throw Failure(
      "{}: is not an opscope recording, a Chrome or Kineto trace, or a Paddle dump, plain or compressed with gzip or "
      "zstd; name one of those",
      path);
}

}  // namespace

const trace::Opener kAnyOpener{looks_like_trace, is_clearly_trace, open_any};

trace::Trace open_trace(const std::vector<std::string>& inputs, const trace::Selection& selection) {
  return trace::Trace(inputs, selection, kAnyOpener);
}

}  // namespace opscope::importers
