// Replays one thread's chunks into paired spans, across gaps and damage. Use it from one thread.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "trace/model/lanes.hpp"
#include "trace/replay/replay.hpp"

namespace opscope::trace {

class ThreadReplay {
 public:
  ThreadReplay(Replay& replay, Sink& sink, const recording::ThreadChunks& thread);

  // Takes the thread's intact chunks in order. `jump` says that those before were left out on purpose.
  void add(const recording::Chunk& chunk, bool jump);

  enum class Tail {
    kNone,     // The thread or the recording ended.
    kWriting,  // The thread was still in its last chunk.
    kLost,
    kUnread,  // Later chunks lie outside the window.
  };
  void finish(Tail tail);

 private:
  // Mirrors an entry of the writer's stack.
  struct Open {
    const Name* name;  // Null if the span is on a lane, or its begin is unknown.
    int64_t begin_ns;
    uint64_t ordinal;
    std::unique_ptr<Name> inline_name;
    int64_t true_begin_ns = 0;  // Earlier than `begin_ns` if it began before the first chunk that was read.
    // Its own details, or else those of the span around it, which it may outlast on the stack.
    std::shared_ptr<SpanContext> context{};
    std::shared_ptr<SpanContext> inherited{};  // Its begin may have been sent with these, before it had its own.
    bool owns_context = false;

    const Details& details() const {
      return !context ? kNoDetails : owns_context ? context->details : context->for_children;
    }
  };

  int64_t to_ns(recording::Ticks ticks) { return replay_.to_ns(ticks); }
  void advance(recording::Ticks ticks) { now_ns_ = std::max(now_ns_, to_ns(ticks)); }
  // Sends the begin that waited, and moves on to this moment.
  void reach(recording::Ticks ticks);
  void apply(const recording::Record& record);
  [[gnu::noinline]] void apply_other(recording::Record record);
  [[gnu::noinline]] void resume(const recording::Chunk& chunk, bool jump);
  void begin(recording::NameId id, recording::Key key, recording::Ticks ticks, uint64_t ordinal);
  void describe(const recording::Record& record);
  void send_begin();
  void send_begin(const Track& track, const Open& open);
  [[gnu::noinline]] void send_flows(const Track& track, const Open& open);
  [[gnu::noinline]] void put_on_lane(const Open& open, recording::Ticks begin, recording::Ticks end);
  void pop(bool cut);
  [[gnu::noinline]] void cut_to(size_t depth);
  void end(const Track& track, const Span& span);
  void note_in_flight(const Name& name, int64_t begin_ns);

  Replay& replay_;
  Sink& sink_;
  Track track_;
  std::deque<Track> lane_tracks_;
  Lanes lanes_;
  std::vector<Open> stack_;
  std::unique_ptr<Name> next_inline_name_;
  int64_t now_ns_;

  // The innermost span's begin waits for the records that describe it.
  bool unsent_ = false;
  recording::Key unsent_key_ = 0;
  recording::Ticks unsent_ticks_ = 0;

  uint64_t next_sequence_ = 0;
  uint64_t next_ordinal_ = 0;
  uint64_t dropped_before_ = 0;
};

}  // namespace opscope::trace
