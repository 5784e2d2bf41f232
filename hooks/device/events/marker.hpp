// Decides where one thread's events go. It belongs to that thread.
//
// An operator gets a pair on each stream that it, or any operator inside it, uses. The first event waits until that
// use shows, so a reshape that copies nothing costs none, and a factory is timed once its result has memory.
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
  bool only_top = false;  // An autograd node or the like then stands for the operators that it hides.
};

class EventMarker {
 public:
  explicit EventMarker(const EventBackend& backend);
  EventMarker(const EventMarker&) = delete;
  EventMarker& operator=(const EventMarker&) = delete;
  ~EventMarker();

  // As an Observer's.
  void begin(const Sighting& sighting, EventRules rules);
  void end(const Sighting& sighting);
  void hidden(const Sighting& sighting);

  // For work on the current device that passes by the dispatcher. Its end always comes.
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
    std::shared_ptr<EventTimer> timer;  // Null if the pair could not begin, which has been counted.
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
  std::string keyed_name_;  // There is one such frame at most, and another thread may end it and free its name.
  std::unordered_map<const char*, OperatorWork> works_;  // By the address of the schema's name.
};

}  // namespace opscope::hooks
