// Narrows a recording to what a torch.profiler profile would have seen of the same time.
//
// opscope records every thread, and the recording may have more options on than the profile asked for. torch.profiler
// sees the thread that started it, and the work that this thread hands to autograd's and the collectives' threads. It
// does not see a span that began before it.
#pragma once

#include <deque>
#include <vector>

#include "trace/filters/filter.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/model/window.hpp"

namespace opscope::analysis {

struct ProfileQuery {
  trace::Window window;
  uint32_t tid = 0;  // The thread that started the profile, or 0 for all threads.
  bool host = true;
  bool device = false;
  bool shapes = false;
  bool values = false;  // In a table of events, tell calls apart by their types, strides and scalars too.
  bool flops = false;
  bool memory = false;
  bool stacks = false;
  bool modules = false;
  std::vector<trace::Window> host_pauses;
  std::vector<trace::Window> device_pauses;
};

// Its events must already be cut to the query's window.
class ProfileView final : public trace::Filter {
 public:
  ProfileView(trace::Sink& next, const ProfileQuery& query) : Filter(next), query_(query) {}

  void track(const trace::Track& track) override;
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override;
  void dependency(const trace::Track& track, const trace::Dependency& dependency) override;
  void flow(const trace::Track& track, const trace::Flow& flow) override;
  void allocation(const trace::Track& track, const trace::Allocation& allocation) override;
  void instant(const trace::Track& track, const trace::Name& name, int64_t ns, const trace::Details& details) override;
  void gap(const trace::Track& track, const trace::Gap& gap) override;
  void counter(const trace::CounterValue& /*value*/) override {}
  void step(uint64_t /*number*/, int64_t /*begin_ns*/) override {}

  uint64_t spans() const { return spans_; }

 private:
  enum class Role : uint8_t { kHidden, kHost, kHandedOver, kDevice };
  struct State {
    bool announced = false;
    bool is_followed = false;
    std::vector<bool> open;  // Whether each open span is shown.
    size_t shown = 0;
    std::deque<trace::Details> details;  // Of the shown spans, by depth.
  };

  static Role role_of(const trace::Name& name);
  bool shows(const State& state, const trace::Name& name, int64_t begin_ns, const trace::Details& details);
  const trace::Details& narrowed(State& state, const trace::Details& details) const;
  bool is_in_shown_span(const trace::Track& track) const;
  void announce(const trace::Track& track);

  const ProfileQuery& query_;
  std::deque<State> states_;
  trace::NameCache<Role> roles_;
  uint64_t spans_ = 0;
};

}  // namespace opscope::analysis
