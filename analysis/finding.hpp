// A finding: one cause of lost time that `opscope explain` reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/model/samples.hpp"
#include "trace/model/steps.hpp"

namespace opscope::analysis {

// A line in a Python function.
struct CodeLocation {
  std::string function;
  std::string class_name;  // Empty if it has none, or if that is unknown.
  std::string file;
  uint32_t line = 0;  // 0 if unknown.
};

inline CodeLocation definition_of(const trace::Function& function) {
  return {function.name, function.class_name, function.file, function.first_line};
}

// Something that torch.compile did at one place, and why.
struct CompilerNote {
  CodeLocation where;
  std::string reason;  // Empty if unknown.
};

// The strings may contain names from the trace, which can hold any bytes. Escape them before showing them.
struct Finding {
  std::string kind;  // A stable key, such as "data_loading". docs/explain.md lists them.
  uint64_t cost_ns = 0;
  std::string message;  // One line, with no full stop.
  std::string evidence;
  std::string advice;
  std::optional<uint32_t> rank{};  // Set if the finding blames one rank.
  bool is_hang = false;
  bool comes_first = false;  // It is about the job's survival, so it is listed first whatever its cost.
  bool is_estimate = false;  // The cost comes from samples.
  std::optional<CodeLocation> code{};
  trace::ThreadState state = trace::ThreadState::kUnknown;
  std::vector<trace::Step> steps{};  // The slow steps that it is about, the slowest first.
  // What fixing it would take off the mean step, and the fix that this assumes. Empty if a replay cannot tell.
  std::optional<uint64_t> saving_ns{};
  std::string assumed_fix{};
  std::vector<CompilerNote> reasons{};

  void point_at(const CodeLocation& where, trace::ThreadState doing, bool cost_is_estimate) {
    code = where;
    state = doing;
    is_estimate = cost_is_estimate;
  }
  bool is_stuck() const { return is_hang || kind == "in_flight"; }
  bool is_about(const CodeLocation& where) const {
    return code && code->function == where.function && code->file == where.file;
  }
};

}  // namespace opscope::analysis
