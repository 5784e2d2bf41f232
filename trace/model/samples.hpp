// What each thread of one process was doing over time: its Python stack, and whether it was running or waiting.
//
// A recording has these from its sampler, so they are estimates. For another profiler's trace they are worked out from
// its python_function spans, and are exact, but say nothing of the threads' states.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "recording/format/sample_records.hpp"
#include "trace/model/window.hpp"

namespace opscope::trace {

using recording::is_blocked;
using recording::kThreadStates;
using recording::ThreadState;

// The state's key in JSON, such as "waiting_for_gil".
std::string_view name_of(ThreadState state);
// The words that follow "the thread was", such as "waiting for the GIL". Empty for kUnknown.
std::string_view describe(ThreadState state);

// The category of the spans that exports draw from samples.
inline constexpr std::string_view kSampleCategory = "python_sample";
// The role of a process that loads data for its parent.
inline constexpr std::string_view kLoaderRole = "DataLoader worker";
// The file of a function that is written in C.
inline constexpr std::string_view kBuiltInFile = "<built-in>";

struct Function {
  std::string name;
  std::string class_name;  // Empty if it has none, or if that is unknown.
  std::string file;
  uint32_t first_line = 0;

  auto key() const { return std::tie(name, class_name, file, first_line); }
  bool operator<(const Function& other) const { return key() < other.key(); }
  // As in "Model.forward".
  std::string full_name() const { return class_name.empty() ? name : class_name + "." + name; }
};

// Numbers a frame together with its callers, and so a whole stack. 0 is the empty stack.
using StackId = uint32_t;

struct StackFrame {
  StackId caller = 0;  // Less than the frame's own id.
  uint32_t function = 0;
  uint32_t line = 0;
};

// A thread was seen like this at `end_ns`, which stands for the time since `begin_ns`. Consecutive samples of a thread
// that stays blocked in one place are joined.
struct Sample {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t core_wait_ns = 0;  // For a running thread: the part of the time in which it waited for a core.
  StackId stack = 0;
  uint32_t count = 0;       // The samples that were taken. 0 if the time is exact.
  uint32_t gil_holder = 0;  // For a thread that waits for the GIL: the id of the thread that has it, or 0.
  ThreadState state = ThreadState::kUnknown;

  int64_t length_ns() const { return end_ns - begin_ns; }
};

struct SampledThread {
  uint32_t tid = 0;
  std::string name;
  std::vector<Sample> samples;  // In time order. They do not overlap.

  // Returns the sample that stands for this moment, or null.
  const Sample* at(int64_t ns) const;
};

struct Samples {
  uint32_t pid = 0;
  std::string role;  // As in "DataLoader worker". Empty for an ordinary process.
  bool are_estimates = true;
  std::vector<Function> functions{Function{}};
  std::vector<StackFrame> frames{StackFrame{}};  // By StackId.
  std::vector<SampledThread> threads;
  uint64_t taken = 0;   // How often the threads were sampled.
  uint64_t torn = 0;    // Stacks that were discarded, whole or in part, because they changed while being read.
  int64_t lost_ns = 0;  // Time whose samples were taken, but are missing from the file.

  bool has_stacks() const { return frames.size() > 1; }
  const Function& function_of(StackId frame) const { return functions[frames[frame].function]; }
  const SampledThread* thread_with(uint32_t tid) const;
};

// Adds functions, frames and samples to a Samples, and stores each function and frame once.
class SamplesBuilder {
 public:
  // Samples are cut to the window.
  explicit SamplesBuilder(const Window& window) : window_(window) {}

  uint32_t function(Function function);
  // A comprehension or a generator expression counts as part of its caller, as most do in Python itself from 3.12 on.
  StackId frame(StackId caller, uint32_t function, uint32_t line);
  size_t thread(uint32_t tid, std::string_view name);
  void add(size_t thread, Sample sample);

  Samples samples;

 private:
  Window window_;
  std::map<Function, uint32_t> function_ids_;
  std::map<std::tuple<StackId, uint32_t, uint32_t>, StackId> frame_ids_;
  std::vector<uint16_t> depths_{0};
  std::unordered_map<uint32_t, size_t> thread_indices_;
};

}  // namespace opscope::trace
