// Completes the finding `in_flight` from the last samples: each thread's stack, how the job ended, and its memory then.
// It makes that finding if the job hung or died with no span open.
#include <fmt/format.h>

#include <csignal>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/left_open.hpp"
#include "analysis/samples/last_places.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxPlacesNamed = 6;
// A job that still runs is reported as stuck after this long without an operator, if it is not waiting for work.
constexpr int64_t kStuckNs = 10'000'000'000;
// A thread that was in one place for this long at the end was stuck there, and did not just happen to be there.
constexpr int64_t kStayedNs = 500'000'000;

std::string describe_places(const std::vector<LastPlace>& places) {
  std::string text;
  for (const LastPlace& place : std::span(places).first(std::min(places.size(), kMaxPlacesNamed))) {
    if (place.text().empty()) continue;
    const bool has_stayed = place.sample.length_ns() >= kStayedNs;
    text += fmt::format(" {} {} last seen {}{}{}.", place.title(), place.threads.size() == 1 ? "was" : "were",
                        place.where.function.empty() ? "" : "in ", place.text(),
                        has_stayed ? ", for " + format_duration(static_cast<uint64_t>(place.sample.length_ns())) : "");
  }
  return text.empty() ? text : text + " `opscope info` has every thread's whole stack.";
}

std::string describe_workers(trace::Trace& trace, size_t process, int64_t end_ns) {
  std::string text;
  size_t named = 0;
  for (const trace::Samples& child : trace.read_childrens_samples(process, {end_ns - kStayedNs, end_ns})) {
    const trace::SampledThread* thread = child.thread_with(child.pid);
    if (thread == nullptr || thread->samples.empty()) continue;
    const Blamer blamer(child);
    HotspotTally tally(blamer);
    for (const trace::Sample& sample : thread->samples) {
      if (!blamer.is_idle(sample)) tally.add({sample.stack, sample.state, sample.length_ns()});
    }
    const std::vector<Hotspot> hotspots = tally.hotspots();
    if (hotspots.empty() || ++named > kMaxPlacesNamed) continue;
    text += fmt::format(" Its {} (pid {}) was in {}.", child.role.empty() ? "child process" : shortened(child.role),
                        child.pid, hotspots.front().text());
  }
  return text;
}

// Returns the finding for a job that has no open span, or nothing if it has neither hung nor died.
std::optional<Finding> ending_outside_spans(const Job& job, const LastPlace* place) {
  const ProcessStats& stats = job.stats;
  const trace::FileInfo& file_info = stats.file_info;
  const trace::Ending& ending = file_info.ending;
  const uint64_t quiet_ns =
      stats.host.empty()
          ? 0
          : Extent{std::max(stats.left_open.quiet_from_ns.value_or(stats.host.end_ns), stats.host.begin_ns),
                   *stats.end_ns}
                .length_ns();
  if (file_info.being_written && quiet_ns >= kStuckNs && place != nullptr && !place->is_idle) {
    Finding finding = hang_outside_spans(quiet_ns);
    finding.message = fmt::format("The job is alive, but has run no operator for {}", format_duration(quiet_ns));
    return finding;
  }
  if (is_snapshot_for(file_info, trace::kHangReason)) return std::nullopt;
  const bool has_stayed =
      place != nullptr && !place->is_idle && (place->sample.length_ns() >= kStayedNs || quiet_ns >= kStuckNs);
  const bool was_cut_off = ending.kind == trace::Ending::Kind::kSignal && !file_info.complete && has_stayed;
  if (!was_cut_off && (!ending.is_crash() || (ending.kind == trace::Ending::Kind::kExit && file_info.complete)))
    return std::nullopt;
  const bool has_raised = ending.kind == trace::Ending::Kind::kException;
  return Finding{
      "in_flight", quiet_ns, "The job " + (has_raised ? shortened(describe(ending), 300) : describe_death(ending)),
      has_raised || quiet_ns == 0 ? "" : fmt::format("No operator had run for {}.", format_duration(quiet_ns)),
      has_raised ? "Read the traceback in the job's output. If it is a KeyboardInterrupt, the stack shows what "
                   "the job was waiting for."
                 : kAdviceForDeath};
}

uint32_t main_tid_of(const Job& job) {
  const trace::FileInfo& file_info = job.stats.file_info;
  if (file_info.metadata.contains("exception_stack")) return file_info.pid;
  const std::vector<size_t> threads = job_threads_of(job.stats);
  const auto is_alive = [&](size_t at) {
    return file_info.last_samples->thread_with(job.samples.threads[at].tid) != nullptr;
  };
  const auto found = std::ranges::find_if(threads, is_alive);
  return found != threads.end() ? job.samples.threads[*found].tid : file_info.pid;
}

}  // namespace

void add_last_moments(trace::Trace& trace, size_t process, const Job& job, Finding& finding) {
  const trace::FileInfo& file_info = job.stats.file_info;
  if (!file_info.last_samples) return;
  const std::vector<LastPlace> places = last_places_of(*file_info.last_samples, main_tid_of(job));
  if (!places.empty() && !places.front().where.function.empty()) {
    const bool has_stayed = finding.is_hang || places.front().sample.length_ns() >= kStayedNs;
    const bool has_raised = places.front().sample.count == 0 && places.front().sample.length_ns() == 0;
    finding.message += fmt::format(
        "{} in {}",
        has_raised ? ", raised"
                   : (has_stayed ? "; it was last seen" : "; its last sample, a few milliseconds earlier, was"),
        places.front().text());
    finding.point_at(places.front().where, places.front().sample.state, false);
  }
  if (const uint32_t signal = file_info.ending.signal;
      signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL || signal == SIGFPE) {
    finding.advice =
        "The fault is in native code, which may have been called after the last sample. To get the exact line, run the "
        "job with `python -X faulthandler`.";
  }
  finding.evidence += describe_places(places);
  if (job.stats.end_ns) finding.evidence += describe_workers(trace, process, *job.stats.end_ns);
  if (const std::string memory = describe_last_memory(file_info); !memory.empty()) {
    finding.evidence += fmt::format(" Its resident memory was {}.", memory);
  }
  finding.evidence.erase(0, finding.evidence.find_first_not_of(' '));
}

void find_last_moments(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings) {
  const trace::FileInfo& file_info = job.stats.file_info;
  if (!file_info.last_samples || !job.stats.end_ns) return;
  auto finding = std::ranges::find(findings, "in_flight", &Finding::kind);
  if (finding == findings.end()) {
    const std::vector<LastPlace> places = last_places_of(*file_info.last_samples, main_tid_of(job));
    std::optional<Finding> made = ending_outside_spans(job, places.empty() ? nullptr : &places.front());
    if (!made) return;
    made->comes_first = true;
    finding = findings.insert(findings.end(), std::move(*made));
  }
  add_last_moments(trace, process, job, *finding);
}

}  // namespace opscope::analysis
