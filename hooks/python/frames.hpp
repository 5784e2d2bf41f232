// Reads the calling thread's own Python frames straight from CPython's structures, with or without the GIL.
//
// This is safe because the frames cannot change while their thread is running our code. They also keep their code
// objects alive, and a code object's names and line table never change.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hooks/python/api.hpp"

namespace opscope::hooks::python {

// The byte offsets of the fields that opscope reads, in one version of CPython.
struct Layout {
  static constexpr uintptr_t kNone = ~uintptr_t{0};
  static constexpr uintptr_t kTagBits = 3;  // From 3.14, a frame's references carry flags.

  int minor_version;
  struct {
    uintptr_t frame;
    uintptr_t within;  // In 3.11 and 3.12, `frame` points to a structure that holds the frame at this offset.
  } thread;
  struct {
    uintptr_t caller, code, position, owner, locals;
  } frame;
  struct {
    uintptr_t file, name, lines, first_line, instructions, first_traceable;
  } code;
  struct {
    uintptr_t ascii, other;
  } text;

  uintptr_t code_of(uintptr_t at) const { return field_at<uintptr_t>(at + frame.code) & ~kTagBits; }
  uintptr_t caller_of(uintptr_t at) const { return field_at<uintptr_t>(at + frame.caller); }
  // Returns a number that identifies the frame's current instruction among all live code objects.
  uint64_t position_of(uintptr_t at) const {
    if (minor_version > 10) return field_at<uintptr_t>(at + frame.position);
    return code_of(at) + (uint64_t{field_at<uint32_t>(at + frame.position)} << 40);
  }
};

struct SourceLine {
  std::string file;
  uint32_t line;  // 0 if the instruction has none.
  std::string function;
};

class FrameReader {
 public:
  // With a `pipe`, memory is read by copying it through the pipe, so a bad address throws instead of crashing.
  explicit FrameReader(const Layout& layout, const int* pipe = nullptr) : layout_(layout), pipe_(pipe) {}

  // Returns the innermost frame, or 0 if the thread is running no Python code.
  uintptr_t innermost() const;
  uintptr_t caller_of(uintptr_t frame) const { return read<uintptr_t>(frame + layout_.frame.caller); }
  // False for the interpreter's internal frames, which tracebacks hide too.
  bool is_visible(uintptr_t frame) const;
  SourceLine line_of(uintptr_t frame) const;
  // The frame's function must have a named parameter.
  Object first_argument_of(uintptr_t frame) const;
  std::string class_name(Object object) const;

 private:
  template <typename T>
  T read(uintptr_t address) const {
    T value;
    if (pipe_ == nullptr) return field_at<T>(address);
    copy_through_pipe(address, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
    return value;
  }
  void copy_through_pipe(uintptr_t address, void* to, size_t size) const;
  std::string read_bytes(uintptr_t address, size_t size) const;
  std::string read_text(uintptr_t text) const;
  uintptr_t code_of(uintptr_t frame) const { return read<uintptr_t>(frame + layout_.frame.code) & ~Layout::kTagBits; }
  int64_t instruction_of(uintptr_t frame) const;

  const Layout& layout_;
  const int* pipe_;
};

// Tests this version's layout on the calling thread, and uses it from then on. Throws if the frames do not read as
// `expected`, which Python itself has produced: a line "file:line:function" for each frame from the innermost outwards,
// and then the class of the innermost frame's first argument.
void adopt_layout(int minor_version, std::string_view expected);
// Returns null until adopt_layout() has succeeded.
const Layout* layout() noexcept;

}  // namespace opscope::hooks::python
