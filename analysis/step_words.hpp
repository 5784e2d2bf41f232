// Says in words what a process's steps are, and names single steps.
#pragma once

#include <string>

#include "trace/model/steps.hpp"

namespace opscope::analysis {

// What the steps are, without the steps themselves.
struct StepKind {
  trace::Steps::Basis basis = trace::Steps::Basis::kNone;
  std::string name;
  bool are_calls = false;
  bool overlap = false;

  StepKind() = default;
  explicit StepKind(const trace::Steps& steps)
      : basis(steps.basis), name(steps.name), are_calls(steps.are_calls), overlap(steps.overlap) {}

  // "request" or "step".
  const char* noun() const;
  // The value of the JSON key `found_by`.
  std::string_view key() const;
  // A sentence such as "Each step is one call of the scope forward."
  std::string sentence() const;
};

// As in "id=41, tenant=a". Empty if the step has no arguments.
std::string arguments_text(const trace::Step& step);
// As in "7", or "7 (id=41)".
std::string number_and_arguments(const trace::Step& step);
// The value of the JSON key `phase`.
std::string_view name_of(trace::Step::Role role);

}  // namespace opscope::analysis
