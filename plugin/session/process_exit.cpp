#include "plugin/session/process_exit.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/failure.hpp"
#include "exporters/text/summary_text.hpp"
#include "plugin/control/run_list.hpp"
#include "plugin/session/endings.hpp"
#include "plugin/session/life_cycle.hpp"
#include "plugin/session/profiler_state.hpp"
#include "recording/live/recover.hpp"
#include "recording/read/file_state.hpp"
#include "recording/write/gate.hpp"
#include "recording/write/thread_names.hpp"

namespace opscope::plugin {
namespace {

// A signal handler that calls exit() may have interrupted opscope on this thread, and a stop could then deadlock.
// The recording is left unfinished in that case, and readers take its last records from the live file.
bool was_interrupted() { return Lock::is_held_by_this_thread() || recording::gate::is_writing(); }

void note_own_ending(recording::Ending ending) noexcept try {
  if (was_interrupted()) return;
  std::string finished;
  {
    const Lock lock(&Profiler::state_mutex);
    if (profiler().session) return profiler().session->note_ending(ending);
    finished = profiler().latest_path;
  }
  // If the file has no stop entry, someone has replaced our recording with an older copy. Leave that copy alone.
  if (recording::read_stop(File(finished, O_RDONLY | O_NONBLOCK))) recording::record_ending(finished, getpid(), ending);
} catch (const std::exception&) {  // Out of memory. The ending stays unknown.
}

}  // namespace

void stop_at_exit() noexcept try {
  if (was_interrupted()) return;
  const Lock life_cycle(&Profiler::life_cycle_mutex);
  auto session = take_session(0, true);
  // Under `opscope run`, the command prints the summary. Workers print none, because there may be many of them.
  if (!session || session->plan().options.mode != recording::Mode::kStats || session->plan().parent || is_under_run()) {
    return;
  }
  const std::string path = session->path();
  session.reset();
  trace::Trace trace({path});
  warn(fmt::format("{}\n{}", path, exporters::summary_text(analysis::summarize(trace, {}))));
} catch (const std::exception& failure) {
  warn(failure.what());
}

void note_own_signal(int signal) noexcept {
  if (!is_fatal_now(signal)) return;
  const recording::Ending ending{recording::EndingKind::kSignal, static_cast<uint32_t>(signal)};
  // A graceful shutdown ends with the main thread raising the signal again, so that case is a clean stop. A signal from
  // another thread may come from the job's own watchdog. The spans in flight then show what hung, so they stay open.
  if (ending.is_orderly() && recording::current_tid() == static_cast<uint32_t>(getpid())) stop_at_exit();
  note_own_ending(ending);
}

void note_exit(int status) noexcept { note_own_ending({recording::EndingKind::kExit, static_cast<uint8_t>(status)}); }

void note_child_ending(int pid, int wait_status) {
  std::filesystem::path path;
  {
    const Lock lock(&Profiler::state_mutex);
    path = profiler().latest_path;
  }
  if (!path.empty()) finish_recordings_of(pid, wait_status, path.parent_path());
}

}  // namespace opscope::plugin
