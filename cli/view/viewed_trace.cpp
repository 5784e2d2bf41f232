#include "cli/view/viewed_trace.hpp"

#include <thread>

#include "analysis/report/report_data.hpp"
#include "analysis/view/index_builder.hpp"
#include "base/background_thread.hpp"
#include "base/failure.hpp"
#include "exporters/report/report_json.hpp"
#include "exporters/report/span_description.hpp"
#include "exporters/text/text.hpp"
#include "importers/open.hpp"

namespace opscope::cli {
namespace {

// After reading a growing trace, the viewer rests this many times as long, to leave the cores to the job.
constexpr int kRestFactor = 3;

}  // namespace

ViewedTrace::ViewedTrace(Inputs inputs) : inputs_(std::move(inputs)), fingerprint_(fingerprint_of(inputs_)) {
  if (!ViewCache(fingerprint_).find("index")) opened();
  known_.work = "Reading the timeline";
}

trace::Trace& ViewedTrace::opened() {
  return trace_ ? *trace_ : trace_.emplace(importers::open_trace(inputs_.paths, inputs_.part));
}

void ViewedTrace::start() {
  start_background_thread("opscope-view", [this] { run(); }).detach();
}

ViewedTrace::Known ViewedTrace::known() const {
  const std::lock_guard lock(mutex_);
  return known_;
}

double ViewedTrace::progress() {
  is_watched_.store(true, std::memory_order_relaxed);
  return progress_.load(std::memory_order_relaxed);
}

void ViewedTrace::publish(const std::function<void(Known&)>& change) {
  const std::lock_guard lock(mutex_);
  change(known_);
}

trace::Progress ViewedTrace::begin_work(const std::string& work) {
  progress_.store(0, std::memory_order_relaxed);
  publish([&](Known& known) { known.work = work; });
  return [this](double done) { progress_.store(done, std::memory_order_relaxed); };
}

void ViewedTrace::load_index(const ViewCache& cache) {
  std::shared_ptr<analysis::TimelineIndex> index;
  bool is_growing = false;
  try {
    if (File kept = cache.find("index"))
      index = std::make_shared<analysis::TimelineIndex>(analysis::TimelineIndex::load(std::move(kept)));
  } catch (const Failure&) {  // It is made again.
  }
  if (!index) {
    const File file = cache.create();
    index = std::make_shared<analysis::TimelineIndex>(File::duplicate(file.descriptor()));
    const trace::Progress progress = begin_work("Reading the timeline");
    const auto file_infos = analysis::build_index(opened(), *index, progress);
    index->finish();
    is_growing = std::ranges::any_of(file_infos, &trace::FileInfo::being_written);
    can_keep_ = !is_growing && fingerprint_of(inputs_) == fingerprint_;
    if (can_keep_) cache.keep("index", file);
  }
  publish([&](Known& known) {
    known.index = index;
    known.path = std::make_shared<analysis::PathRuns>();  // Its tracks are those of the earlier index.
    known.is_growing = is_growing;
    known.error.clear();
    ++known.index_version;
  });
}

std::string ViewedTrace::kept_or_made(const ViewCache& cache, const std::string& kind,
                                      const std::function<std::string()>& make) {
  if (const File kept = cache.find(kind)) {
    std::string bytes(kept.size(), '\0');
    if (kept.read_at(0, bytes.data(), bytes.size())) return bytes;
  }
  std::string bytes = make();
  if (const File file = cache.create(); can_keep_ && file.write(bytes)) cache.keep(kind, file);
  return bytes;
}

void ViewedTrace::load_report(const ViewCache& cache) {
  const auto report = std::make_shared<const std::string>(kept_or_made(cache, "report", [&] {
    const trace::Progress progress = begin_work("Looking for findings");
    return exporters::report_data_json(opened(), analysis::gather_report(opened(), nullptr, progress));
  }));
  publish([&](Known& known) { known.report = report, ++known.report_version; });
}

// The file has the runs as they are in memory, and then one byte that says whether they are complete.
void ViewedTrace::load_path(const ViewCache& cache) {
  const std::string bytes = kept_or_made(cache, "path", [&] {
    const trace::Progress progress = begin_work("Finding the critical path");
    const analysis::PathRuns path = analysis::find_path_runs(opened(), progress);
    return std::string(reinterpret_cast<const char*>(path.runs.data()), std::span(path.runs).size_bytes()) +
           (path.are_complete ? "1" : "0");
  });
  const auto path = std::make_shared<analysis::PathRuns>();
  path->runs.resize(bytes.size() / sizeof(analysis::PathRun));
  bytes.copy(reinterpret_cast<char*>(path->runs.data()), std::span(path->runs).size_bytes());
  path->are_complete = !bytes.ends_with('0');
  publish([&](Known& known) { known.path = path, ++known.index_version; });
}

void ViewedTrace::refresh() {
  const ViewCache cache(fingerprint_);
  load_index(cache);
  if (known().is_growing && Clock::now() < next_report_) return;
  const auto began = Clock::now();
  load_report(cache);
  load_path(cache);
  next_report_ = Clock::now() + kRestFactor * (Clock::now() - began);
}

void ViewedTrace::run() {
  for (;;) {
    const auto began = Clock::now();
    std::string error;
    try {
      refresh();
    } catch (const std::exception& failure) {
      error = exporters::printable(failure.what());
      if (error != known().error) warn(error);
    }
    trace_.reset();
    publish([&](Known& known) { known.work.clear(), known.error = error; });
    if (known().is_growing)
      std::this_thread::sleep_for(
          std::min<Clock::duration>(kRestFactor * (Clock::now() - began), std::chrono::seconds(30)));
    for (bool has_changed = false; !has_changed;) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      if (!is_watched_.exchange(false, std::memory_order_relaxed)) continue;
      const std::string before = std::exchange(fingerprint_, fingerprint_of(inputs_));
      has_changed = known().is_growing || fingerprint_ != before;
    }
  }
}

std::string ViewedTrace::describe(const analysis::TimelineIndex& index, const analysis::PlacedBlock& span) {
  const std::lock_guard lock(describing_);
  if (const uint64_t version = known().index_version; !described_ || version != described_version_) {
    described_.reset();
    described_.emplace(importers::open_trace(inputs_.paths));
    described_version_ = version;
  }
  return exporters::describe_indexed_span(*described_, index, span);
}

}  // namespace opscope::cli
