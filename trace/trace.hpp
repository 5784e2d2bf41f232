// Any number of files, and folders of them, on one timeline, with the clocks of ranks aligned. Use it from one thread
// at a time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trace/model/events.hpp"
#include "trace/model/source.hpp"
#include "trace/ranks/attempts.hpp"
#include "trace/ranks/placement.hpp"
#include "trace/replay/recording_source.hpp"

namespace opscope::trace {

class Trace {
 public:
  // Throws for a named file that cannot be read. In a folder such a file is left out, and the first report says why.
  explicit Trace(const std::vector<std::string>& inputs, const Selection& selection = {},
                 const Opener& opener = kRecordingOpener);
  Trace(std::vector<std::unique_ptr<Source>> sources, const Selection& selection);

  // The wall time, since 1970, of the trace's time zero.
  int64_t start_wall_ns() const { return placements_.front().start_wall_ns; }
  // What was left out on purpose, each with the reason.
  const std::vector<std::string>& skipped() const { return skipped_; }

  // Throws if a file keeps only totals.
  void require_timeline() const;

  // Streams every file, oldest first, in bounded memory. May be called again.
  std::vector<FileInfo> read(Sink& sink, const Progress& progress = {});

  // Each file is one process. Different ones may be read at the same time, from different threads.
  const std::vector<Process>& processes() const { return processes_; }
  FileInfo read_one(size_t index, Sink& sink, const Progress& progress = {});
  // The last moment that a file knows of. Nothing if the selection stops before that.
  std::optional<int64_t> end_of(size_t index) const;
  // When the steps begin that a reading of the file would tell of, which it may do only after their spans.
  std::vector<int64_t> step_starts_of(size_t index) const;
  // The classes of modules by their paths, as far as the files keep them apart from spans.
  std::map<std::string, std::string> module_types() const;

  // The processes that have a rank, by the run of the job that they were in.
  const std::vector<Attempt>& attempts() const { return attempts_; }

 private:
  int64_t offset_of(size_t index) const;
  int64_t time_of(size_t index, int64_t own_ns) const;
  void arrange(const Selection& selection);
  void align(const Selection& selection);
  void warn_of_missing_ranks(bool has_folder);
  void select(const Selection& selection);
  void select_steps(StepRange steps);
  void name_processes();

  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<Placement> placements_;  // One per source, like the next two.
  std::vector<Window> windows_;
  std::vector<Process> processes_;
  std::vector<Attempt> attempts_;
  std::vector<std::string> skipped_;
  std::vector<std::string> unread_;
};

}  // namespace opscope::trace
