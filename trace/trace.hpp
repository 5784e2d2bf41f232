// A set of input files on one timeline, with the clocks of ranks aligned. Every analysis and exporter reads through it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "trace/model/events.hpp"
#include "trace/model/source.hpp"
#include "trace/ranks/attempts.hpp"
#include "trace/ranks/placement.hpp"
#include "trace/replay/recording_source.hpp"
#include "trace/steps/choice.hpp"

namespace opscope::trace {

class Trace {
 public:
  // Throws if a file that is named in `inputs` cannot be read. Such a file in a folder is left out, and the first
  // FileInfo says why. `selection` is the part that the user asked for: no read goes outside it.
  explicit Trace(const std::vector<std::string>& inputs, const Selection& selection = {},
                 const Opener& opener = kRecordingOpener);
  Trace(std::vector<std::unique_ptr<Source>> sources, const Selection& selection);

  // The wall time, since 1970, of the trace's time zero.
  int64_t start_wall_ns() const { return placements_.front().start_wall_ns; }
  // What was left out on purpose, each with the reason.
  const std::vector<std::string>& skipped() const { return skipped_; }

  // Throws if a file was recorded in stats mode, which keeps only totals.
  void require_timeline() const;

  // Sends every file's events in `window` to the sink, oldest file first, in bounded memory. Spans are cut at the
  // window's edges. A trace can be read any number of times, with a different window each time.
  std::vector<FileInfo> read(Sink& sink, const Progress& progress = {}, const Window& window = {});

  // Each file is one process. Different threads may read different processes at the same time.
  const std::vector<Process>& processes() const { return processes_; }
  FileInfo read_one(size_t index, Sink& sink, const Progress& progress = {}, const Window& window = {});
  // Like read_one(), and also finds the process's steps, if possible in the same read.
  FileInfo read_with_steps(size_t index, Sink& sink, const Progress& progress, Steps& steps);
  // Returns the steps in the selected part. With `needs_loop`, only requests have idle time between them.
  Steps steps_of(size_t index, bool needs_loop = false);
  // Returns what each thread of a process was doing. It may hold nothing, as for a trace without Python's calls.
  Samples read_samples(size_t index, const Window& window = {});
  bool has_sampler(size_t index) const { return sources_[index]->has_sampler(); }
  // Returns the samples of the process's children, in the part that is selected for the process. The children's
  // recordings need not be among the inputs, if they lie in the same folder as the parent's.
  std::vector<Samples> read_childrens_samples(size_t index, const Window& window = {});
  static constexpr size_t kMaxChildren = 64;

  // Returns the last moment that a file covers, or nothing if the selection ends before that.
  std::optional<int64_t> end_of(size_t index) const;
  // Returns the class of each module, by its path, from the files that list their modules.
  std::map<std::string, std::string> module_types() const;

  // Groups the processes that have a rank by attempt. A job that was restarted has several attempts.
  const std::vector<Attempt>& attempts() const { return attempts_; }

 private:
  int64_t offset_of(size_t index) const;
  int64_t time_of(size_t index, int64_t own_ns) const;
  void arrange(const Selection& selection);
  void align(const Selection& selection);
  void warn_of_missing_ranks(bool has_folder);
  void select(const Selection& selection);
  void find_units();
  void select_steps(StepRange range);
  std::optional<Window> select_marked_steps(size_t index, StepRange range);
  StepQuery step_query(size_t index, const Window& window);
  Steps find_steps(size_t index, const StepQuery& query);
  // With `own`, only what belongs to those steps is sent.
  FileInfo read_part(size_t index, Sink& sink, const Progress& progress, const Window& part, const Steps* own);
  void name_processes();

  std::vector<std::unique_ptr<Source>> sources_;
  // The part of one source that the user asked for.
  struct Part {
    Window window;
    bool is_marked_steps = false;
    std::optional<Steps> steps;   // Set if they had to be found to know the part.
    std::optional<Steps> owners;  // Set if the window also holds the work of other steps.
  };

  std::vector<Placement> placements_;  // One per source, like the next two.
  std::vector<Part> selected_;
  std::vector<Process> processes_;
  std::vector<Attempt> attempts_;
  std::vector<std::string> skipped_;
  std::vector<std::string> unread_;
  std::string unit_;
  bool has_marks_ = false;
};

}  // namespace opscope::trace
