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
    uintptr_t file, name, lines, first_line, instructions, first_traceable, qualified_name, flags;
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

  // Returns the number of the instruction that the value of a frame's position field refers to.
  int64_t instruction_at(uintptr_t code_address, uintptr_t position) const {
    if (code.instructions == kNone) return static_cast<int32_t>(position);
    return static_cast<int64_t>(position - code_address - code.instructions) / 2;
  }
};

// Values of a frame's owner field. The interpreter's own frames are hidden, as they are in tracebacks.
inline constexpr uint8_t kOwnedByGenerator = 1;
inline constexpr uint8_t kOwnedByInterpreter = 3;

// A copy of the parts of a code object that describe its frames.
struct CodeFacts {
  std::string file;
  std::string name;
  std::string class_name;  // Empty outside a class, and before Python 3.11.
  std::string line_table;
  uint32_t first_line;
  int64_t instructions;     // How many there are, or a bound on that.
  int64_t first_traceable;  // A frame is still being set up before this instruction.
  bool is_resumable;        // A generator or a coroutine.

  uint32_t line_of(const Layout& layout, int64_t instruction) const;
};

// A way to read memory that throws at a bad address, instead of crashing.
class CheckedMemory {
 public:
  virtual void copy(uintptr_t address, void* to, size_t size) = 0;

 protected:
  ~CheckedMemory() = default;
};

struct SourceLine {
  std::string file;
  uint32_t line;  // 0 if the instruction has none.
  std::string function;
};

class FrameReader {
 public:
  // Without `memory`, addresses are read directly.
  explicit FrameReader(const Layout& layout, CheckedMemory* memory = nullptr) : layout_(layout), memory_(memory) {}

  // Returns the innermost frame, or 0 if the thread is running no Python code.
  uintptr_t innermost() const;
  uintptr_t caller_of(uintptr_t frame) const { return read<uintptr_t>(frame + layout_.frame.caller); }
  // False for the interpreter's internal frames, which tracebacks hide too.
  bool is_visible(uintptr_t frame) const;
  SourceLine line_of(uintptr_t frame) const;
  CodeFacts describe_code(uintptr_t code) const;
  // The frame's function must have a named parameter.
  Object first_argument_of(uintptr_t frame) const;
  std::string class_name(Object object) const;

 private:
  template <typename T>
  T read(uintptr_t address) const {
    T value;
    if (memory_ == nullptr) return field_at<T>(address);
    memory_->copy(address, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
    return value;
  }
  std::string read_bytes(uintptr_t address, size_t size) const;
  std::string read_text(uintptr_t text) const;
  uintptr_t code_of(uintptr_t frame) const { return read<uintptr_t>(frame + layout_.frame.code) & ~Layout::kTagBits; }
  int64_t instruction_of(uintptr_t frame) const;

  const Layout& layout_;
  CheckedMemory* memory_;
};

// Tests this version's layout on the calling thread, and uses it from then on. Throws if the frames do not read as
// `expected`, which Python itself has produced: a line "file:line:function" for each frame from the innermost outwards,
// and then the class of the innermost frame's first argument.
void adopt_layout(int minor_version, std::string_view expected);
// Returns null until adopt_layout() has succeeded.
const Layout* layout() noexcept;

}  // namespace opscope::hooks::python
