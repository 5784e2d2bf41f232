#include "hooks/python/frames.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>

#include "base/failure.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "hooks/python/lines.hpp"

namespace opscope::hooks::python {
namespace {

constexpr uintptr_t kNone = Layout::kNone;

// For 64-bit builds with a GIL. A later version is tried with the last layout, which is also that of 3.15.
constexpr std::array<Layout, 5> kLayouts{{
    {10, {24, kNone}, {24, 32, 96, kNone, 352}, {104, 112, 120, 40, kNone, kNone, kNone, 36}, {48, 72}},
    {11, {56, 8}, {48, 32, 56, 69, 72}, {112, 120, 136, 72, 184, 168, 128, 48}, {48, 72}},
    {12, {56, 0}, {8, 0, 56, 70, 72}, {112, 120, 136, 68, 192, 176, 128, 48}, {40, 56}},
    {13, {72, kNone}, {8, 0, 56, 70, 72}, {112, 120, 136, 68, 200, 184, 128, 48}, {40, 56}},
    {14, {72, kNone}, {8, 0, 56, 74, 80}, {112, 120, 136, 68, 208, 192, 128, 48}, {40, 56}},
}};

constexpr uintptr_t kObjectSize = 16;  // The offset of the length, in both bytes and str.
constexpr uintptr_t kBytesData = 32;
constexpr uintptr_t kTextState = 32;
constexpr uintptr_t kCellContent = 16;
constexpr uint32_t kResumableFlags = 0x20 | 0x80 | 0x200;
constexpr size_t kMaxObjectSize = 64 << 20;

// It points to a constant, so relaxed order is enough.
std::atomic<const Layout*> adopted_layout{nullptr};

// Copies memory through a pipe. Unlike process_vm_readv, no sandbox forbids that.
class PipedMemory final : public CheckedMemory {
 public:
  PipedMemory() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw Failure("cannot open a pipe: {}", describe_errno(errno));
    out_ = File::adopt(ends[0]);
    in_ = File::adopt(ends[1]);
  }

  void copy(uintptr_t address, void* to, size_t size) override {
    for (size_t done = 0; done < size;) {
      const ssize_t part = ::write(in_.descriptor(), &field_at<char>(address + done), size - done);
      if (part <= 0 || ::read(out_.descriptor(), static_cast<char*>(to) + done, static_cast<size_t>(part)) != part) {
        throw Failure("this interpreter's frames do not have the memory layout that opscope expects");
      }
      done += static_cast<size_t>(part);
    }
  }

 private:
  File in_;
  File out_;
};

// Returns "Model" for "make.<locals>.Model.forward", and "" for "make.<locals>.helper".
std::string class_in(std::string_view qualified_name) {
  const size_t dot = qualified_name.rfind('.');
  const std::string_view outer = qualified_name.substr(0, dot == std::string_view::npos ? 0 : dot);
  return outer.ends_with('>') ? "" : std::string(outer.substr(outer.rfind('.') + 1));
}

std::string describe_frames(const FrameReader& reader, size_t max_frames) {
  std::string text;
  for (uintptr_t frame = reader.innermost(); frame != 0 && max_frames-- > 0; frame = reader.caller_of(frame)) {
    if (!reader.is_visible(frame)) continue;
    const SourceLine source = reader.line_of(frame);
    text += fmt::format("{}:{}:{}\n", source.file, source.line, source.function);
  }
  return text + reader.class_name(reader.first_argument_of(reader.innermost()));
}

}  // namespace

uint32_t CodeFacts::line_of(const Layout& layout, int64_t instruction) const {
  return (layout.minor_version == 10 ? find_in_line_table : find_in_location_table)(line_table, first_line,
                                                                                    instruction);
}

std::string FrameReader::read_bytes(uintptr_t address, size_t size) const {
  if (size > kMaxObjectSize)
    throw Failure("this interpreter's objects do not have the memory layout that opscope expects");
  if (memory_ == nullptr) return {&field_at<char>(address), size};
  std::string bytes(size, '\0');
  memory_->copy(address, bytes.data(), size);
  return bytes;
}

std::string FrameReader::read_text(uintptr_t text) const {
  const auto state = read<uint8_t>(text + kTextState);
  const size_t width = std::clamp<size_t>((state >> 2) & 7, 1, 4);
  const bool is_inline = (state & 0x20) != 0;
  const uintptr_t after = text + (is_inline && (state & 0x40) != 0 ? layout_.text.ascii : layout_.text.other);
  const std::string units =
      read_bytes(is_inline ? after : read<uintptr_t>(after), read<size_t>(text + kObjectSize) * width);
  std::string utf8;
  for (size_t at = 0; at + width <= units.size(); at += width) {
    uint32_t point = 0;
    std::memcpy(&point, &units[at], width);
    // As os.fsencode does, so that a path that is not UTF-8 gets its bytes back.
    point >= 0xdc80 && point <= 0xdcff ? utf8.push_back(static_cast<char>(point)) : append_utf8(utf8, point);
  }
  return utf8;
}

uintptr_t FrameReader::innermost() const {
  // When the interpreter is finalised, it frees the frames of the threads that are still running.
  const uintptr_t thread = api().Py_IsInitialized() != 0 ? address_of(api().PyGILState_GetThisThreadState()) : 0;
  const uintptr_t found = thread != 0 ? read<uintptr_t>(thread + layout_.thread.frame) : 0;
  return found != 0 && layout_.thread.within != kNone ? read<uintptr_t>(found + layout_.thread.within) : found;
}

int64_t FrameReader::instruction_of(uintptr_t frame) const {
  return layout_.instruction_at(code_of(frame), read<uintptr_t>(frame + layout_.frame.position));
}

bool FrameReader::is_visible(uintptr_t frame) const {
  if (layout_.frame.owner == kNone) return true;
  const auto owner = read<uint8_t>(frame + layout_.frame.owner);
  if (owner >= kOwnedByInterpreter) return false;
  if (read<Object>(code_of(frame) + kObjectType) != api().PyCode_Type) return false;
  return owner == kOwnedByGenerator ||
         instruction_of(frame) >= read<int32_t>(code_of(frame) + layout_.code.first_traceable);
}

SourceLine FrameReader::line_of(uintptr_t frame) const {
  CodeFacts code = describe_code(code_of(frame));
  const uint32_t line = code.line_of(layout_, instruction_of(frame));
  return {std::move(code.file), line, std::move(code.name)};
}

CodeFacts FrameReader::describe_code(uintptr_t code) const {
  const auto& at = layout_.code;
  const auto table = read<uintptr_t>(code + at.lines);
  return {
      .file = read_text(read<uintptr_t>(code + at.file)),
      .name = read_text(read<uintptr_t>(code + at.name)),
      .class_name = at.qualified_name != kNone ? class_in(read_text(read<uintptr_t>(code + at.qualified_name))) : "",
      .line_table = read_bytes(table + kBytesData, read<size_t>(table + kObjectSize)),
      .first_line = read<uint32_t>(code + at.first_line),
      .instructions = at.instructions != kNone ? read<int64_t>(code + kObjectSize) : int64_t{kMaxObjectSize},
      .first_traceable = at.first_traceable != kNone ? read<int32_t>(code + at.first_traceable) : -1,
      .is_resumable = (read<uint32_t>(code + at.flags) & kResumableFlags) != 0};
}

Object FrameReader::first_argument_of(uintptr_t frame) const {
  const uintptr_t local = read<uintptr_t>(frame + layout_.frame.locals) & ~Layout::kTagBits;
  const bool is_cell = local != 0 && read<Object>(local + kObjectType) == api().PyCell_Type;
  return is_cell ? read<Object>(local + kCellContent) : object_at(local);
}

std::string FrameReader::class_name(Object object) const {
  constexpr size_t kMaxSize = 256;
  std::string name;
  const auto text = read<uintptr_t>(read<uintptr_t>(address_of(object) + kObjectType) + kTypeName);
  while (name.size() < kMaxSize && read<char>(text + name.size()) != '\0') name += read<char>(text + name.size());
  return name;
}

void adopt_layout(int minor_version, std::string_view expected) {
  if (find_api() == nullptr || minor_version < kLayouts.front().minor_version)
    throw Failure("opscope needs CPython 3.10 or later for them");
  const auto index = static_cast<size_t>(minor_version - kLayouts.front().minor_version);
  const Layout& candidate = kLayouts[std::min(index, kLayouts.size() - 1)];
  PipedMemory memory;
  if (describe_frames(FrameReader(candidate, &memory), expected.size()) != expected) {
    throw Failure("the frames that opscope reads differ from the ones that Python reports");
  }
  adopted_layout.store(&candidate, std::memory_order_relaxed);
}

const Layout* layout() noexcept { return adopted_layout.load(std::memory_order_relaxed); }

}  // namespace opscope::hooks::python
