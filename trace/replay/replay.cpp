#include "trace/replay/replay.hpp"

#include "base/text.hpp"

namespace opscope::trace {

// The file stores a name once, but each entry here has a copy. To bound memory, long names are shortened past a budget.
void Replay::add_in_flight(uint32_t tid, const std::string& thread_name, const Name& name, uint64_t open_ns) {
  constexpr size_t kBudget = 1 << 20;
  constexpr size_t kShortName = 64;
  in_flight_bytes += name.text.size();
  const bool whole = in_flight_bytes <= kBudget || name.text.size() <= kShortName;
  file_info.in_flight.push_back(
      {tid, thread_name, whole ? name.text : std::string(clip_text(name.text, kShortName)) + "...", open_ns});
}

}  // namespace opscope::trace
