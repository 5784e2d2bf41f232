#include "trace/replay/details/python_records.hpp"

#include "base/text.hpp"
#include "recording/format/journal.hpp"
#include "recording/format/python_records.hpp"

namespace opscope::trace {
namespace {

using recording::FrameEntry;

// Without these limits, a hostile file could make each span's stack as long as the file.
constexpr uint32_t kMaxStackDepth = 1024;
constexpr size_t kMaxFrameTextBytes = 1024;

}  // namespace

void PythonRecords::read(const recording::Record& record, SpanContext& context) {
  using recording::RecordKind;
  Details& details = context.details;
  if (record.kind == RecordKind::kForward || record.kind == RecordKind::kBackward) {
    details.sequence_number = static_cast<int64_t>(recording::node_number_of(record.payload[0]));
    context.flows.push_back({"fwdbwd", record.payload[0], record.kind == RecordKind::kForward, 0});
    return;
  }
  details.backward = (record.argument & recording::kInBackwardPass) != 0;
  const recording::NameId id = record.argument & ~recording::kInBackwardPass;
  if (record.kind == RecordKind::kModule) {
    read_module(id, details);
  } else {
    details.stack = read_stack(id);
  }
}

void PythonRecords::read_module(recording::NameId id, Details& details) const {
  const std::string_view bytes = id != 0 ? names_.detail(id) : std::string_view();
  const size_t type_size = bytes.find('\0');
  const bool is_whole = type_size != std::string_view::npos;
  details.module_type = is_whole ? bytes.substr(0, type_size) : std::string_view();
  details.module = is_whole ? bytes.substr(type_size + 1) : std::string_view();
}

std::string PythonRecords::frame_text(std::string_view text) {
  cut_texts_ += text.size() > kMaxFrameTextBytes ? 1 : 0;
  return std::string(clip_text(text, kMaxFrameTextBytes));
}

const Frame* PythonRecords::read_stack(recording::NameId id) {
  // Walk up the callers to the first frame that is cached or lost. Then build the new frames from the outermost
  // inwards.
  std::vector<recording::NameId> unread;
  while (id != 0 && !frames_.contains(id) && names_.detail(id).size() >= sizeof(FrameEntry)) {
    unread.push_back(id);
    const recording::NameId caller = recording::read_struct<FrameEntry>(names_.detail(id)).caller;
    id = caller < id ? caller : 0;
  }
  const auto found = frames_.find(id);
  const KnownFrame* outer = found != frames_.end() ? &found->second : nullptr;
  for (auto next = unread.rbegin(); next != unread.rend(); ++next) {
    const std::string_view bytes = names_.detail(*next);
    const auto entry = recording::read_struct<FrameEntry>(bytes);
    if (outer != nullptr && outer->depth >= kMaxStackDepth) {
      outer = nullptr;
      ++cut_stacks_;
    }
    Frame frame{frame_text(names_.detail(entry.file)), entry.line, frame_text(bytes.substr(sizeof entry)),
                outer != nullptr ? &outer->frame : nullptr};
    outer = &(frames_[*next] = {std::move(frame), outer != nullptr ? outer->depth + 1 : 1});
  }
  return outer != nullptr ? &outer->frame : nullptr;
}

}  // namespace opscope::trace
