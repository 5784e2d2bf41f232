// Reads the calling thread's own Python frames, with or without the GIL. They cannot change while the thread is here,
// and they keep their code objects alive, whose names and line tables never change.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hooks/python/api.hpp"

namespace opscope::hooks::python {

// Where one version of CPython keeps things, in bytes.
struct Layout {
  static constexpr uintptr_t kNone = ~uintptr_t{0};
  static constexpr uintptr_t kTagBits = 3;  // From 3.14, a frame's references carry flags.

  int minor_version;
  struct {
    uintptr_t frame;
    uintptr_t within;  // In 3.11 and 3.12, `frame` leads to a structure that holds the frame here.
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
  // Differs between any two instructions of live code objects.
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
  // With a pipe, it reads through that, and so throws at a bad address.
  explicit FrameReader(const Layout& layout, const int* pipe = nullptr) : layout_(layout), pipe_(pipe) {}

  // 0 if the thread runs no Python.
  uintptr_t innermost() const;
  uintptr_t caller_of(uintptr_t frame) const { return read<uintptr_t>(frame + layout_.frame.caller); }
  // False for the frames that the interpreter keeps to itself, as tracebacks do.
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

// Tries this version's layout on the caller, and throws unless it reads what Python says is there: a line
// "file:line:function" for each frame from the innermost out, and then the class of the innermost's first argument.
void adopt_layout(int minor_version, std::string_view expected);
// Null until one is adopted.
const Layout* layout() noexcept;

}  // namespace opscope::hooks::python
