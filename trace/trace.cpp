#include "trace/trace.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/failure.hpp"
#include "trace/filters/clip.hpp"
#include "trace/filters/own_work.hpp"
#include "trace/filters/retime.hpp"
#include "trace/inputs/children.hpp"
#include "trace/inputs/inputs.hpp"
#include "trace/steps/step_finder.hpp"

namespace opscope::trace {
namespace {

// Larger than any pid that Linux assigns.
constexpr uint32_t kFirstSparePid = 1 << 23;
constexpr uint64_t kMaxOffsetNs = uint64_t{1} << 61;
// If only the end of a trace is selected, clocks are aligned on that part plus this much before it.
constexpr int64_t kTailMarginNs = 60'000'000'000;
constexpr uint32_t kMaxWorldSize = 1 << 20;

// The window and the result are in the trace's time, in which the source starts at `stretch.from_ns`.
Samples samples_of(Source& source, const Stretch& stretch, const Window& window) {
  if (window.from_ns >= window.to_ns) return {};
  const Window shifted = stretch.drift != 0 && !window.is_everything() ? stretch.undo(window) : window;
  Samples samples =
      source.read_samples({std::max(shifted.from_ns, stretch.from_ns) - stretch.from_ns,
                           shifted.to_ns == Window::kNoEnd ? Window::kNoEnd : shifted.to_ns - stretch.from_ns});
  for (SampledThread& thread : samples.threads) {
    for (Sample& sample : thread.samples) {
      sample.begin_ns = stretch(stretch.from_ns + sample.begin_ns);
      sample.end_ns = stretch(stretch.from_ns + sample.end_ns);
    }
    std::erase_if(thread.samples, [](const Sample& sample) { return sample.length_ns() <= 0; });
  }
  return samples;
}

// Sends the begins of the steps that were found in place of the file's marks.
class StepsAsMarks final : public Filter {
 public:
  StepsAsMarks(Sink& next, const Steps& steps) : Filter(next), steps_(steps) {}

  void step(uint64_t /*number*/, int64_t /*begin_ns*/) override {}
  void finish() {
    for (const Step& step : steps_.list) Filter::step(step.number, step.host.from_ns);
  }

 private:
  const Steps& steps_;
};

}  // namespace

Trace::Trace(const std::vector<std::string>& inputs, const Selection& selection, const Opener& opener) {
  Inputs opened = open_inputs(inputs, opener);
  sources_ = std::move(opened.sources);
  skipped_ = std::move(opened.repeats);
  unread_ = std::move(opened.unread);
  arrange(selection);
  warn_of_missing_ranks(opened.has_folder);
}

Trace::Trace(std::vector<std::unique_ptr<Source>> sources, const Selection& selection) : sources_(std::move(sources)) {
  sort_by_start(sources_);
  arrange(selection);
}

void Trace::arrange(const Selection& selection) {
  align(selection);
  attempts_ = find_attempts(sources_);
  name_processes();
  select(selection);
}

void Trace::align(const Selection& selection) {
  const int64_t from_ns = std::max(selection.from_ns.value_or(0), -Window::kNoEnd / 2);
  std::vector<Placement> placements =
      place(sources_, from_ns < 0 ? std::optional(kTailMarginNs - from_ns) : std::nullopt);
  std::vector<size_t> order(sources_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return placements[a].start_wall_ns < placements[b].start_wall_ns; });
  std::vector<std::unique_ptr<Source>> sources = std::exchange(sources_, {});
  for (const size_t index : order) {
    if (placements[index].failure.empty()) {
      sources_.push_back(std::move(sources[index]));
      placements_.push_back(std::move(placements[index]));
    } else {
      unread_.push_back(placements[index].failure);
    }
  }
  if (sources_.empty()) throw Failure("{}", unread_.back());
}

// There is no warning for a single file that the user named, because they know that the job had other ranks.
void Trace::warn_of_missing_ranks(bool has_folder) {
  for (const Attempt& attempt : attempts_) {
    const uint32_t world_size = processes_[attempt.front()].world_size;
    if (world_size > kMaxWorldSize || (attempt.size() == 1 && !has_folder)) continue;
    std::vector<uint32_t> missing;
    auto next = attempt.begin();
    for (uint32_t rank = 0; rank < world_size; ++rank) {
      if (next != attempt.end() && processes_[*next].rank == rank) {
        ++next;
      } else {
        missing.push_back(rank);
      }
    }
    if (missing.empty()) continue;
    placements_[attempt.front()].warnings.push_back(fmt::format("its job had {} ranks, and {} {} missing", world_size,
                                                                list_ranks(missing),
                                                                missing.size() == 1 ? "is" : "are"));
  }
}

int64_t Trace::offset_of(size_t index) const {
  const auto offset_ns =
      static_cast<uint64_t>(placements_[index].start_wall_ns) - static_cast<uint64_t>(start_wall_ns());
  return static_cast<int64_t>(std::min(offset_ns, kMaxOffsetNs));
}

int64_t Trace::time_of(size_t index, int64_t own_ns) const {
  return offset_of(index) + Stretch{0, placements_[index].drift}(own_ns);
}

std::optional<int64_t> Trace::end_of(size_t index) const {
  const int64_t end_ns = time_of(index, sources_[index]->duration_ns());
  return selected_[index].window.to_ns >= end_ns ? std::optional(end_ns) : std::nullopt;
}

std::map<std::string, std::string> Trace::module_types() const {
  std::map<std::string, std::string> types;
  for (const auto& source : sources_) source->add_module_types(types);
  return types;
}

void Trace::require_timeline() const {
  for (const auto& source : sources_) {
    if (source->has_timeline()) continue;
    throw Failure(
        "{}: was recorded in stats mode, which keeps no timeline; use `opscope summary`, or record in trace "
        "or flight mode",
        source->path());
  }
}

// Recordings from two hosts, or two from one process, can share a pid. Their tracks must stay apart.
void Trace::name_processes() {
  std::set<uint32_t> pids;
  uint32_t spare_pid = kFirstSparePid;
  for (const auto& source : sources_) {
    Process& process = processes_.emplace_back(source->process());
    if (process.pid == 0 || process.pid >= kFirstSparePid || !pids.insert(process.pid).second) {
      process.name += fmt::format(" (pid {})", std::exchange(process.pid, spare_pid++));
    }
  }
  std::map<uint32_t, size_t> turns;  // By rank.
  for (const Attempt& attempt : attempts_) {
    size_t turn = 0;
    for (const size_t index : attempt) turn = std::max(turn, turns[processes_[index].rank.value_or(0)] + 1);
    for (const size_t index : attempt) {
      turns[processes_[index].rank.value_or(0)] = turn;
      if (turn > 1) processes_[index].name += fmt::format(" (attempt {})", turn);
    }
  }
}

FileInfo Trace::read_one(size_t index, Sink& sink, const Progress& progress, const Window& window) {
  if (!window.is_everything()) require_timeline();
  const Part& part = selected_[index];
  const Steps* own = part.owners ? &*part.owners : nullptr;
  if (!part.steps || part.is_marked_steps) return read_part(index, sink, progress, window.intersect(part.window), own);
  StepsAsMarks marks(sink, *part.steps);
  FileInfo file_info = read_part(index, marks, progress, window.intersect(part.window), own);
  marks.finish();
  const std::vector<Step>& list = part.steps->list;
  file_info.steps = list.empty() ? std::nullopt : std::optional(StepRange{list.front().number, list.back().number});
  return file_info;
}

FileInfo Trace::read_with_steps(size_t index, Sink& sink, const Progress& progress, Steps& steps) {
  const Part& part = selected_[index];
  if (part.steps || (part.window.to_ns != Window::kNoEnd && sources_[index]->may_have_streams())) {
    steps = steps_of(index);
    return read_one(index, sink, progress);
  }
  StepFinder finder(sink, step_query(index, part.window));
  FileInfo file_info = read_one(index, finder, progress);
  steps = finder.finish();
  return file_info;
}

FileInfo Trace::read_part(size_t index, Sink& sink, const Progress& progress, const Window& part, const Steps* own) {
  const Placement& placement = placements_[index];
  const Stretch stretch{offset_of(index), placement.drift};
  // The work that whole steps launched may run after them.
  const bool has_last_step = own != nullptr && part.to_ns >= own->host_window().to_ns;
  const Window reach{part.from_ns, has_last_step ? std::max(part.to_ns, own->whole_window().to_ns) : part.to_ns};
  sink.process(processes_[index]);
  Clip clip(sink, part, reach.to_ns);
  Sink* first = part.is_everything() ? &sink : &clip;
  std::optional<OwnWork> own_work;
  if (own != nullptr) first = &own_work.emplace(*first, *own);
  Retime retime(*first, stretch);
  const bool drifts = stretch.drift != 0;
  FileInfo file_info = sources_[index]->read(drifts ? retime : *first, stretch.from_ns,
                                             drifts && !reach.is_everything() ? stretch.undo(reach) : reach, progress);
  if (!part.is_everything()) clip.recount(file_info);
  file_info.metadata.insert(placement.metadata.begin(), placement.metadata.end());
  file_info.warnings.insert(file_info.warnings.end(), placement.warnings.begin(), placement.warnings.end());
  if (index == 0) file_info.unread = unread_;
  return file_info;
}

Samples Trace::read_samples(size_t index, const Window& window) {
  const Part& part = selected_[index];
  Samples samples =
      samples_of(*sources_[index], {offset_of(index), placements_[index].drift}, window.intersect(part.window));
  if (!part.owners || !part.owners->overlap) return samples;
  for (SampledThread& thread : samples.threads) {
    std::erase_if(thread.samples, [&](const Sample& sample) {
      return part.owners->owner_of(thread.tid, std::midpoint(sample.begin_ns, sample.end_ns)) == Steps::kNone;
    });
  }
  return samples;
}

// The files are opened again even if they are among the inputs, because another thread may be reading those.
std::vector<Samples> Trace::read_childrens_samples(size_t index, const Window& window) {
  std::vector<Samples> all;
  Source& parent = *sources_[index];
  if (!parent.has_sampler()) return all;
  for (const auto& child : open_children(parent, kMaxChildren)) {
    const Stretch stretch{time_of(index, child->start_wall_ns() - parent.start_wall_ns()), placements_[index].drift};
    all.push_back(samples_of(*child, stretch, window.intersect(selected_[index].window)));
  }
  return all;
}

std::vector<FileInfo> Trace::read(Sink& sink, const Progress& progress, const Window& window) {
  std::vector<FileInfo> file_infos;
  for (size_t index = 0; index < sources_.size(); ++index) {
    file_infos.push_back(read_one(index, sink, part_of(progress, index, sources_.size()), window));
  }
  return file_infos;
}

}  // namespace opscope::trace
