// Keeps the calls of each scope, until it is known which scope is the job's step.
#pragma once

#include <map>
#include <string>

#include "trace/model/name_cache.hpp"
#include "trace/steps/repeats.hpp"

namespace opscope::trace {

// Returns a scope's arguments without those that torch.profiler adds to every span, or null if none are left.
SharedArguments users_arguments(std::span<const Argument> all);

class ScopeCalls {
 public:
  // Calls that have the same `name` count as calls of one scope. It is the span's own name, or a pattern.
  // If their own names differ, each call gets its name as the argument "scope".
  void add(const std::string& name, const Track& track, const Span& span, uint64_t operators_before);
  // Returns the scopes that have not been dropped, the one with the most time first.
  std::vector<Repeats> finish();

 private:
  struct Scope {
    std::vector<Repeat> calls;
    bool is_dropped = false;
    std::string first_name{};
    bool has_several_names = false;
  };

  std::map<std::string, Scope> scopes_;
  size_t kept_ = 0;
};

}  // namespace opscope::trace
