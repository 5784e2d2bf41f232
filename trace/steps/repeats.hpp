// Something that a job does again and again, and that may therefore be its step.
#pragma once

#include <string>
#include <vector>

#include "trace/model/steps.hpp"

namespace opscope::trace {

// The most calls that one kind of search keeps. It bounds the memory for a job that repeats something tiny.
inline constexpr size_t kMaxRepeats = 1 << 20;
inline constexpr size_t kMinRepeats = 3;

struct Repeat {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint64_t operators_before = 0;  // The outermost operators that its thread had begun.
  uint32_t tid = 0;
  Step::Role role = Step::Role::kSteady;
  uint64_t task_key = 0;  // Details::task_key.
  SharedArguments arguments{};
};

struct Repeats {
  std::string name;
  std::vector<Repeat> calls;  // In the order of their begin.
  bool has_several_names = false;
};

// An operator on a thread that lies in no other operator.
struct OuterOperator {
  int64_t begin_ns;
  int64_t end_ns;
  uint64_t ordinal;  // Counts from 0 on each thread.
};

}  // namespace opscope::trace
