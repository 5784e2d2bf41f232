#include "analysis/samples/last_places.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/samples/blame.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {

std::string LastPlace::text() const {
  std::string doing(trace::describe(sample.state));
  if (where.function.empty()) return doing;
  if (!call.empty()) doing += (doing.empty() ? "in " : " in ") + call;
  return describe(where) + (doing.empty() ? "" : ", " + doing);
}

std::string LastPlace::title() const {
  const std::string first = fmt::format("{} ({})", threads.front()->tid, shortened(threads.front()->name));
  return threads.size() == 1 ? "Thread " + first : fmt::format("{} threads, such as {},", threads.size(), first);
}

std::vector<LastPlace> last_places_of(const trace::Samples& last, uint32_t first_tid) {
  const Blamer blamer(last);
  std::vector<LastPlace> places;
  std::map<std::tuple<StackId, trace::ThreadState, bool>, size_t> indices;
  for (const trace::SampledThread& thread : last.threads) {
    const trace::Sample& sample = thread.samples.back();
    if (sample.stack == 0 && thread.tid != first_tid) continue;
    const auto [entry, is_new] =
        indices.try_emplace({sample.stack, sample.state, thread.tid == first_tid}, places.size());
    if (is_new) {
      const Blame blame = blamer.blame(sample.stack);
      CodeLocation call = blamer.location_of(blame.call);
      call.line = 0;
      places.push_back(
          {{}, sample, blamer.location_of(blame.frame), blame.call != 0 ? describe(call) : "", blamer.is_idle(sample)});
    }
    places[entry->second].threads.push_back(&thread);
  }
  std::ranges::stable_sort(places, {}, [&](const LastPlace& place) {
    return std::tuple(place.threads.front()->tid != first_tid, place.is_idle, place.threads.size());
  });
  return places;
}

}  // namespace opscope::analysis
