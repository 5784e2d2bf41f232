// Passes on the threads' stream, with each thread's runtime calls and launches put in at their moments. That is what
// charges device work to an operator. Use it from one thread.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "trace/replay/channel/channel_spans.hpp"

namespace opscope::trace {

class LaunchMerger : public Sink {
 public:
  LaunchMerger(Replay& replay, ChannelReader& channel, ChannelSpans& spans);

  void track(const Track& track) override;
  void begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) override;
  void end(const Track& track, const Span& span) override;
  void flow(const Track& track, const Flow& flow) override { next_.flow(track, flow); }
  void allocation(const Track& track, const Allocation& allocation) override;
  void gap(const Track& track, const Gap& gap) override { next_.gap(track, gap); }

  // Sends the calls that came after their threads' last records. Tells, by ordinal, which spans' launches were sent:
  // not those from a thread that was in no recorded span.
  std::vector<bool> finish();

 private:
  struct Thread {
    ChannelReader::Stream stream;
    std::optional<Track> track{};
    size_t depth = 0;
    std::vector<std::unique_ptr<OpenChannelSpan>> calls{};
  };

  // Sends what came before `ns`. Returns null for a track that has nothing to merge in.
  Thread* catch_up(const Track& track, int64_t ns);
  void catch_up(Thread& thread, int64_t ns);
  void end_calls(Thread& thread, int64_t by_ns);
  void cut_calls(Thread& thread, int64_t at_ns);

  Sink& next_;
  Replay& replay_;
  ChannelSpans& spans_;
  std::map<uint32_t, Thread> threads_;
  std::vector<bool> launched_;
};

}  // namespace opscope::trace
