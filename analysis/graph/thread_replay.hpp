// Replays the threads of one process. A piece of a thread's time is work, which keeps its length unless a change
// affects it, or else it is a wait. A wait has no length of its own: it ends when whatever it waits for has ended, and
// only the time after that is work.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "analysis/graph/stream_replay.hpp"

namespace opscope::analysis {

struct ReplayedThread {
  struct StepEdge {
    int64_t ns;
    size_t step;
    bool begins;
  };

  const ThreadTape& tape;
  Tape<Piece>::Reader pieces;
  Tape<DeviceRequest>::Reader requests;
  std::vector<StepEdge> edges{};  // Of the steps that this thread runs, the latest first.
  bool runs_steps = false;
  bool runs_backward = false;  // It is one of autograd's own threads.

  // The current piece lasts from `at` to `piece_end_ns`. A step's edge inside it makes the replay stop there first.
  Piece piece{};
  Moment at{};
  int64_t piece_end_ns = 0;
  int64_t stop_ns = 0;
  PlaceId launching_place = Places::kOutside;
  Finishes awaited{};
  Stream* stream = nullptr;  // The stream of its last launch.
};

class ThreadReplay {
 public:
  ThreadReplay(Stage& stage, StreamReplay& streams);

  std::deque<ReplayedThread>& threads() { return threads_; }
  // Replays the thread up to `stop_ns`, and on for as long as its next stop is before `until_ns`. At the thread's end,
  // the next stop is kNoEnd.
  void run(ReplayedThread& thread, int64_t until_ns);
  // Call it when the replay has come to the launch of the stream's next work.
  Launcher launcher_of(Stream& stream, const WorkItem& item);

  // Whether the DataLoader's workers are what holds the job up.
  static bool is_bound_by_workers(const Timeline& timeline);

 private:
  struct Pause {
    const ReplayedThread* thread = nullptr;
    Moment begin{};
  };

  void advance(ReplayedThread& thread);
  void run_plain_pieces(ReplayedThread& thread, int64_t until_ns);
  void next_stop(ReplayedThread& thread);
  Moment work(const ReplayedThread& thread, const Moment& from, int64_t to_ns, uint8_t use);
  Moment after_pause(ReplayedThread& thread, const Place& place);
  std::optional<Moment> serve_request(ReplayedThread& thread, const DeviceRequest& request);
  std::optional<Moment> device_awaited(const ReplayedThread& thread, const Stream* stream, bool whole_device) const;
  std::optional<Moment> hidden_device_wait(const ReplayedThread& thread, const Place& place) const;
  std::optional<Moment> collective_awaited(const ReplayedThread& thread, const Place& place);
  std::optional<Moment> thread_awaited(const ReplayedThread& thread);
  Moment batch_awaited(const ReplayedThread& thread);
  double blocked_share(PlaceId place);

  Stage& stage_;
  StreamReplay& streams_;
  const trace::Window steady_;
  const bool is_bound_by_workers_;
  std::deque<ReplayedThread> threads_;
  std::unordered_map<uint32_t, ReplayedThread*> by_tid_;
  ReplayedThread* communicator_ = nullptr;  // The last thread that called a collective.
  const ReplayedThread* current_ = nullptr;
  const ReplayedThread* previous_ = nullptr;  // The last thread before the current one to be advanced.
  std::array<Pause, 8> pauses_{};             // The long pauses that began last, the latest first.
  std::map<uint64_t, Finishes> events_;
  std::optional<Moment> last_batch_;
  std::unordered_map<PlaceId, double> blocked_shares_;
};

}  // namespace opscope::analysis
