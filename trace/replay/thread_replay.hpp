// Pairs one thread's begin and end records into spans, and carries on across gaps and damaged chunks.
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

  // Takes the thread's intact chunks in order. `jump` says that the chunks before this one were skipped on purpose.
  void add(const recording::Chunk& chunk, bool jump);

  // What follows the last chunk that was added.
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
    // The span's own details, or else its parent's. They are shared because the parent can leave the stack first.
    std::shared_ptr<SpanContext> context{};
    std::shared_ptr<SpanContext> inherited{};  // Keeps the parent's details valid if the begin was sent with them.
    bool owns_context = false;

    const Details& details() const {
      return !context ? kNoDetails : owns_context ? context->details : context->for_children;
    }
  };

  int64_t to_ns(recording::Ticks ticks) { return replay_.to_ns(ticks); }
  void advance(recording::Ticks ticks) { now_ns_ = std::max(now_ns_, to_ns(ticks)); }
  // Sends any begin that was held back, and advances to this moment.
  void reach(recording::Ticks ticks);
  void apply(const recording::Record& record);
  [[gnu::noinline]] void apply_other(recording::Record record);
  [[gnu::noinline]] void resume(const recording::Chunk& chunk, bool jump);
  void begin(recording::NameId id, recording::Key key, recording::Ticks ticks, uint64_t ordinal);
  void describe(const recording::Record& record);
  void send_begin();
  void send_begin(const Track& track, const Open& open);
  [[gnu::noinline]] void send_dependencies(const Track& track, const Open& open);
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

  // The innermost span's begin is held back until the records that describe it have been read.
  bool unsent_ = false;
  recording::Key unsent_key_ = 0;
  recording::Ticks unsent_ticks_ = 0;

  uint64_t next_sequence_ = 0;
  uint64_t next_ordinal_ = 0;
  uint64_t dropped_before_ = 0;
};

}  // namespace opscope::trace
