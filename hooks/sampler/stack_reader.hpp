// Reads the Python stack of another thread, while that thread keeps running.
//
// The thread may change its frames during the copy, which is a *torn* read. So a stack with other calls than the
// thread's previous one is copied twice, and a frame counts only if both copies agree on it and it points into a real
// code object. The read is retried a few times. If it stays torn, the frames from the first doubtful one inwards are
// discarded. Keeping the outer frames matters: dropping the whole sample would hide code that makes many short calls.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "hooks/sampler/interpreter.hpp"
#include "hooks/sampler/memory_snapshot.hpp"
#include "recording/format/sample_records.hpp"

namespace opscope::hooks::sampler {

struct SampledFrame {
  recording::NameId function;
  uint32_t line;

  bool operator==(const SampledFrame&) const = default;
};

// A frame as the interpreter stores it.
struct RawFrame {
  uintptr_t address;
  uintptr_t code;  // 0 for the interpreter's internal frames.
  uintptr_t position;

  bool operator==(const RawFrame&) const = default;
};

// One thread's latest stack. Both lists start at the outermost frame.
struct PythonStack {
  uintptr_t thread_state = 0;  // 0 if the thread has none.
  uintptr_t pthread = 0;
  std::vector<SampledFrame> frames;

  // What the next read starts from.
  std::vector<RawFrame> raw;
  std::vector<uint32_t> frames_up_to;  // For each raw frame, the size of `frames` once that frame is added.
  std::vector<uintptr_t> blocks;
  uint64_t freed_codes = 0;
  bool was_torn = false;
};

class StackReader {
 public:
  explicit StackReader(const Interpreter& interpreter) : python_(interpreter) {}

  struct Result {
    size_t unchanged_frames;  // How many of the outer frames are the same as before.
    bool is_torn;
  };
  Result read(PythonStack& stack);

 private:
  struct Code {
    python::CodeFacts facts;
    uint32_t version;
    recording::NameId function;
  };

  bool walk(PythonStack& stack);
  size_t confirmed_frames(const PythonStack& stack);
  size_t resolve(PythonStack& stack, size_t count, uint64_t freed_codes);
  const Code* code_at(uintptr_t address, uint64_t freed_codes);
  recording::NameId store(const std::string& bytes);
  bool seems_cut_off(const PythonStack& stack) const;

  const Interpreter& python_;
  MemorySnapshot memory_;
  MemorySnapshot code_memory_;
  std::vector<RawFrame> walked_;
  std::vector<RawFrame> first_walk_;
  std::vector<SampledFrame> before_;
  std::unordered_map<uintptr_t, Code> codes_;
  size_t code_bytes_ = 0;
  std::unordered_map<std::string, recording::NameId> stored_;
};

}  // namespace opscope::hooks::sampler
