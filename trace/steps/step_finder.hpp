// Finds the steps of one process while its events pass by, so that a command need not read the process twice.
//
// It relies on a source sending the host's threads first. At the first device work it chooses the steps, and from then
// on it only hands each piece of work to its step.
#pragma once

#include <deque>

#include "trace/filters/filter.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/steps/choice.hpp"
#include "trace/steps/device_times.hpp"
#include "trace/steps/model_calls.hpp"
#include "trace/steps/operator_runs.hpp"
#include "trace/steps/scope_calls.hpp"

namespace opscope::trace {

class StepFinder final : public Filter {
 public:
  StepFinder(Sink& next, StepQuery query) : Filter(next), query_(std::move(query)) {}

  void track(const Track& track) override;
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void dependency(const Track& track, const Dependency& dependency) override;

  Steps finish();

 private:
  struct Traits {
    uint32_t token = 0;
    LanguageModelCalls::Role role = LanguageModelCalls::Role::kOther;
    bool is_unit = false;
    bool may_be_step = false;  // It is a scope, and not one of PyTorch's inner ones.
    bool is_step_span = false;
    bool is_whole_model = false;
    bool shows_training = false;
  };
  struct Thread {
    uint64_t operators = 0;
    OperatorRuns runs;
    ModuleCalls modules;
    LanguageModelCalls language_model;
  };
  struct Lane {
    Thread* thread = nullptr;                              // Null unless the track is a thread's.
    uint32_t open_work = 0;                                // The open operators, or on a stream, the open device work.
    std::vector<std::pair<const Name*, uint64_t>> scopes;  // Each open scope, and the operators before it.
  };

  Traits traits_of(const Name& name) {
    return traits_.get(name, [&] { return compute_traits(name); });
  }
  [[gnu::noinline]] Traits compute_traits(const Name& name);
  [[gnu::noinline]] void begin_scope(Lane& lane, const Name& name, const Details& details);
  [[gnu::noinline]] void end_scope(Lane& lane, const Track& track, const Span& span);
  void end_outer_operator(Thread& thread, const Span& span);
  [[gnu::noinline]] void end_device_work(const Track& track, const Span& span);
  Steps& chosen();

  const StepQuery query_;
  NameCache<Traits> traits_;
  std::map<std::string, uint32_t> tokens_;
  std::vector<Lane> lanes_;
  std::map<uint32_t, Thread> threads_;
  ScopeCalls scopes_;
  HostRepeats host_;
  std::optional<Steps> steps_;
  DeviceTimes device_;
};

}  // namespace opscope::trace
