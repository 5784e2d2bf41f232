// Replays the threads of one process. A piece of a thread's time is work, which keeps its length unless a change
// affects it, or else it is a wait. A wait has no length of its own: it ends when whatever it waits for has ended, and
// only the time after that is work.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "analysis/graph/edges.hpp"
#include "analysis/graph/stream_replay.hpp"

namespace opscope::analysis {

struct ReplayedThread {
  const ThreadTape& tape;
  Tape<Piece>::Reader pieces;
  Tape<DeviceRequest>::Reader requests;
  std::vector<Edge> edges{};  // The latest first.
  bool runs_steps = false;
  bool runs_backward = false;  // It is one of autograd's own threads.
  // It is one of a communication backend's threads. Others wait for its collectives, which are replayed as a stream,
  // and never for the thread itself.
  bool runs_collectives = false;

  // The current piece lasts from `at` to `piece_end_ns`. An edge inside it makes the replay stop there first.
  Piece piece{};
  Moment at{};
  int64_t piece_end_ns = 0;
  int64_t stop_ns = 0;
  PlaceId launching_place = Places::kOutside;
  Finishes awaited{};
  Stream* stream = nullptr;  // The stream of its last launch.
  Moment turn_begin{};
  std::vector<size_t> open_scopes{};  // The changes whose loose scopes it is in.
  double kept_in_scopes = 1;
  std::optional<Moment> blocked_since{};         // Set while it waits for another thread.
  std::vector<const ReplayedThread*> helpers{};  // The threads that it has woken since its own last wait.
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
    ReplayedThread* thread = nullptr;
    Moment begin{};
  };

  void advance(ReplayedThread& thread);
  void run_plain_pieces(ReplayedThread& thread, int64_t until_ns);
  void cross(ReplayedThread& thread, const Edge& edge);
  void next_stop(ReplayedThread& thread);
  Moment work(const ReplayedThread& thread, const Moment& from, int64_t to_ns, uint8_t use);
  Moment after_pause(ReplayedThread& thread, const Place& place);
  std::optional<Moment> serve_request(ReplayedThread& thread, const DeviceRequest& request);
  std::optional<Moment> device_awaited(const ReplayedThread& thread, const Stream* stream, bool whole_device) const;
  std::optional<Moment> hidden_device_wait(const ReplayedThread& thread, const Place& place) const;
  std::optional<Moment> collective_awaited(const ReplayedThread& thread, const Place& place);
  std::optional<Moment> thread_awaited(ReplayedThread& thread);
  const Pause* pause_awaited(const ReplayedThread& thread, bool is_blocked) const;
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
