// Inserts the channel's runtime calls, launches and dependencies among the operators of the threads that made them. A
// launch thus arrives while its operator is open, which is how device time is charged to operators.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "trace/filters/filter.hpp"
#include "trace/replay/channel/channel_spans.hpp"

namespace opscope::trace {

class LaunchMerger final : public Filter {
 public:
  LaunchMerger(Replay& replay, ChannelReader& channel, ChannelSpans& spans);

  void track(const Track& track) override;
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void allocation(const Track& track, const Allocation& allocation) override;

  // Sends the calls that came after their threads' last records. Returns, by ordinal, whether each span's launch was
  // sent. A launch is not sent if its thread was in no recorded span at that moment.
  std::vector<bool> finish();

 private:
  struct Thread {
    ChannelReader::Stream stream;
    std::optional<Track> track{};
    size_t depth = 0;                                       // Open operators and scopes.
    std::vector<std::unique_ptr<OpenChannelSpan>> calls{};  // Open calls, outermost first.
    DeviceCall outermost_call{};  // A driver call inside a runtime call only repeats that call's dependency.
  };

  // Sends the thread's calls and launches from before `ns`. Returns null for a track that has none at all.
  Thread* catch_up(const Track& track, int64_t ns);
  void catch_up(Thread& thread, int64_t ns);
  void begin_call(Thread& thread, const ChannelSpan& span);
  void send_launch(Thread& thread, const ChannelSpan& work);
  void end_calls(Thread& thread, int64_t by_ns);
  void cut_calls(Thread& thread, int64_t at_ns);

  Replay& replay_;
  ChannelSpans& spans_;
  std::map<uint32_t, Thread> threads_;
  std::vector<bool> launched_;
};

}  // namespace opscope::trace
