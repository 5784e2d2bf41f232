// Decides where to record events around one thread's operators. Each thread has its own EventMarker.
//
// An operator gets a pair of events on each stream that it, or any operator inside it, uses. The first event is not
// recorded until such a use is seen. So a reshape that copies nothing costs no events, and a factory such as `ones` is
// timed from the moment that its result has memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hooks/device/events/timer.hpp"
#include "hooks/observer.hpp"

namespace opscope::hooks {

struct EventRules {
  bool times_nested = false;
  bool only_top = false;  // With level=top, an autograd node or the like is timed in place of the operators inside it.
};

class EventMarker {
 public:
  explicit EventMarker(const EventBackend& backend);
  EventMarker(const EventMarker&) = delete;
  EventMarker& operator=(const EventMarker&) = delete;
  ~EventMarker();

  // These match the functions of an Observer.
  void begin(const ObservedCall& observed, EventRules rules);
  void end(const ObservedCall& observed);
  void hidden(const ObservedCall& observed);

  // These time a kernel that is launched on the current device without the dispatcher. end_kernel() is always called,
  // even after a disable.
  void begin_kernel(const void* key, std::string_view name, bool has_span, EventRules rules);
  void end_kernel(const void* key);

 private:
  enum class Kind : uint8_t { kDispatched, kKeyed, kKernel };

  struct Frame {
    Kind kind;
    const void* key;
    std::string_view name;
    OperatorWork work;
    bool is_timed = false;
    recording::Ticks began = 0;
  };

  struct Mark {
    size_t frame;
    Place place;
    std::shared_ptr<EventTimer> timer;  // Null if the pair could not begin. That loss is already counted.
    EventPair pair;
  };

  void open(Frame frame, EventRules rules);
  bool unwind_to(const void* key);
  void abandon_cut();
  void close_innermost(bool has_ended);

  OperatorWork work_of(const Call& call);
  template <typename Visit>
  void for_each_place(const void* function, bool of_outputs, Visit visit) const;
  void cover(Place place, size_t frames);
  void check_covered(Place place);

  const EventBackend& backend_;
  const uint32_t tid_;
  std::vector<Frame> frames_;
  std::vector<Mark> marks_;
  // A copy of the kKeyed frame's name, because another thread may end that span and free the name. At most one such
  // frame is open.
  std::string keyed_name_;
  std::unordered_map<const char*, OperatorWork> works_;  // By the address of the schema's name.
};

}  // namespace opscope::hooks
