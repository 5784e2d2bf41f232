// The steps of one process. Every command takes them from here, so all agree on what a step is and how long it took.
//
// A step is a stretch of the job's loop, or one call of a scope. Calls may overlap. Device work belongs to the step
// that launched it, however much later it ran. docs/steps.md has the rules.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trace/model/dependencies.hpp"
#include "trace/model/window.hpp"

namespace opscope::trace {

using SharedArguments = std::shared_ptr<const std::vector<Argument>>;

struct Step {
  enum class Role : uint8_t {
    kSteady,
    kStartUp,
    kPrefill,  // It reads a prompt, and makes the first token.
    kPartial,  // The last turn of a loop that has no marks. Only a part of it is known to belong to the loop.
  };

  uint64_t number = 0;
  Window host;  // When the host worked on it.
  // By the clock. If a device runs behind the host, a step begins when the one before has finished on the device, and
  // ends when its own work has.
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint64_t device_ns = 0;  // The sum of the device work that it launched.
  int64_t device_end_ns = 0;
  uint32_t tid = 0;  // The thread that began a call.
  Role role = Role::kSteady;
  SharedArguments arguments{};

  uint64_t duration_ns() const { return static_cast<uint64_t>(end_ns - begin_ns); }
  bool is_steady() const { return role == Role::kSteady || role == Role::kPrefill; }
};

// One call of a language model's generate().
struct Generation {
  int64_t begin_ns = 0;
  uint64_t first_token_ns = 0;
  uint64_t later_tokens = 0;
  uint64_t later_tokens_ns = 0;
};

// A time in which one thread worked for one step.
struct Turn {
  static constexpr uint32_t kAnyThread = 0;  // Stands for the threads that have no turns of their own.

  uint32_t tid;
  int64_t begin_ns;
  int64_t end_ns;
  uint64_t number;
};

struct Steps {
  enum class Basis : uint8_t { kNone, kMarks, kUnit, kScope, kModel, kOperators };
  static constexpr size_t kNone = ~size_t{0};

  Basis basis = Basis::kNone;
  std::string name;                // Of the scope, or of the module or operator that each step begins with.
  bool are_calls = false;          // If so, the job was idle between them.
  bool has_several_names = false;  // If so, each step's first argument is the name of its scope.
  bool is_selection = false;       // The user asked for just these.
  Window searched;                 // Steps that were found are numbered from the start of this.
  std::vector<Step> list;          // In the order of their begin on the host.
  int64_t start_up_end_ns = 0;
  uint64_t operators_per_run = 0;  // For Basis::kOperators.
  std::vector<Generation> generations;

  bool overlap = false;
  std::vector<Turn> turns;         // Only if calls overlap. Sorted by thread, and then by time.
  bool has_unowned_time = false;   // Calls overlapped on a thread, and nothing says which of them ran.
  bool has_unowned_work = false;   // For that reason, some device work belongs to no step.
  std::vector<StreamId> unlinked;  // Streams none of whose work has a launch. Their work is assigned by its begin.

  // Whether the steps come from a model's calls or from repeated operators, and not from marks or scopes.
  bool are_inferred() const { return basis == Basis::kModel || basis == Basis::kOperators; }
  bool is_unlinked(const StreamId& stream) const { return std::ranges::count(unlinked, stream) > 0; }
  // Returns the index of the step that this thread worked for at this moment, or kNone.
  size_t owner_of(uint32_t tid, int64_t ns) const;
  // Returns the turns of one thread.
  std::span<const Turn> turns_of(uint32_t tid) const;
  size_t index_of(uint64_t number) const;
  // The steps without the start-up and a partial last one.
  std::span<const Step> steady() const;
  // Returns the same steps, with only those whose numbers are in the range.
  Steps only(StepRange range) const;
  // From the first step's begin to the last one's end, on the host or including the device's work.
  Window host_window() const;
  Window whole_window() const;
};

}  // namespace opscope::trace
