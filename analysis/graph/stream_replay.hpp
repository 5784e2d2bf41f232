// Replays the streams of one process. A piece of work starts once it has been launched, the work before it on its
// stream has ended, and so has the work on other streams that it waits for. Any further delay in the trace is kept.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/graph/stage.hpp"

namespace opscope::analysis {

// On a busy machine, a backend's thread may end a collective's span this long after it woke the thread that waited.
inline constexpr int64_t kLateBackendNs = 10'000'000;

struct Stream;

// The end of a piece of work, which others may wait for.
struct Finish {
  Stream* stream;
  int64_t launch_ns;
  size_t step;
  bool communicates;
  std::optional<Moment> end{};  // Set once the replay knows it.
};
using Finishes = std::vector<std::shared_ptr<const Finish>>;

// What the launching thread contributes to a piece of work.
struct Launcher {
  std::optional<Moment> at;  // Empty if the launch is not in the trace.
  PlaceId place = Places::kOutside;
  uint32_t tid = 0;
  uint32_t track = 0;
  Finishes awaited{};              // What the thread has asked some stream to wait for, since its last launch.
  const Stream* stream = nullptr;  // The stream of its last launch.
};

struct Stream {
  struct Queued {
    WorkItem item;
    PlaceId place;
    std::optional<Moment> launched;
    Finishes awaited;
    size_t exact_waits;  // The first of `awaited`, which the trace names.
    std::shared_ptr<Finish> finish;
    Moment begin{};
    const trace::CollectiveCall* call = nullptr;
  };

  const StreamTape& tape;
  std::vector<Tape<WorkItem>::Reader> lanes{};
  bool is_unlinked = false;
  std::deque<Queued> queue{};          // Launched, and not begun.
  std::optional<Queued> collective{};  // Begun, and waiting for the other ranks.
  Finishes awaited{};                  // By the next work that is launched.
  std::shared_ptr<const Finish> last_launched{};
  std::array<std::shared_ptr<const Finish>, 2> last_ended{};  // The latest first.
  Moment last_begin{};
  double last_kept = 1;

  bool is_on_host() const { return tape.stream == StreamTape::kHostCollectives; }
  // The latest work that had ended by `ns`, or null.
  const Finish* ended_by(int64_t ns) const;
};

class StreamReplay {
 public:
  explicit StreamReplay(Stage& stage);

  std::deque<Stream>& streams() { return streams_; }
  Stream* stream_with(int64_t id);
  // The latest work that was launched on each stream of the device.
  Finishes last_launched() const;

  // The next work that the stream has not been given yet, and when the replay must launch it.
  static const WorkItem* next_item(Stream& stream);
  static int64_t launch_time(const Stream& stream, const WorkItem& item);
  void launch(Stream& stream, const Launcher& launcher);

  // When the stream's next work begins, or its collective ends. Returns kNoEnd if it has neither.
  static int64_t next_time(const Stream& stream);
  // Does that. Returns the key of a collective that must wait for other ranks first, and then does nothing.
  std::optional<uint64_t> advance(Stream& stream);

 private:
  void infer_waits(const Stream& stream, const Launcher& launcher, Stream::Queued& work) const;
  Moment ready_for(Stream& stream, const Stream::Queued& work);
  Moment after_awaited(const Stream& stream, const Stream::Queued& work, Moment ready);
  const trace::CollectiveCall* call_of(const Stream& stream, const WorkItem& item) const;
  std::optional<uint64_t> meeting_of(const Stream::Queued& work) const;
  void end(Stream& stream, const Stream::Queued& work, const Moment& start);

  Stage& stage_;
  std::deque<Stream> streams_;
};

}  // namespace opscope::analysis
