// One input file, which can be read as a stream of events. Each format that opscope reads has an implementation.
#pragma once

#include <map>
#include <memory>

#include "trace/model/events.hpp"

namespace opscope::trace {

class Source {
 public:
  virtual ~Source() = default;
  virtual const std::string& path() const = 0;
  virtual Process process() const = 0;
  virtual int64_t start_wall_ns() const = 0;
  virtual int64_t duration_ns() = 0;
  // The time from which it has every thread's records. It is 0 unless older ones were overwritten or skipped.
  virtual int64_t whole_from_ns() { return 0; }
  // The same for a recording and its snapshots, because they hold the same spans.
  virtual uint64_t run_id() const = 0;
  virtual bool is_snapshot() const = 0;
  // Whether opscope exported it from other files.
  virtual bool is_export() const { return false; }
  virtual bool has_timeline() const = 0;
  // False only if it has no device work.
  virtual bool may_have_streams() const { return true; }

  virtual std::optional<StepRange> steps() const = 0;
  // Sorted by time, which counts from the file's own start. Step 0 may have no mark.
  virtual std::vector<StepMark> step_marks() { return {}; }
  // Adds the class of every module that was called, keyed by its path, including modules that ran no operator.
  virtual void add_module_types(std::map<std::string, std::string>& /*types*/) const {}

  // Sends the events that touch `window`, and may send others near it. `offset_ns` is added to every time, and the
  // window is in those shifted times. A source can be read any number of times.
  virtual FileInfo read(Sink& sink, int64_t offset_ns, const Window& window, const Progress& progress) = 0;

  // Whether its samples come from opscope's sampler, and not from its own spans.
  virtual bool has_sampler() const { return false; }
  // The window and the result are in the file's own time.
  virtual Samples read_samples(const Window& /*window*/) { return {}; }
};

// How files become sources.
struct Opener {
  // Whether a file in a folder looks like a trace, readable or not. Other files are skipped without a warning.
  bool (*is_input)(const std::string& path);
  // The same for a file in a subfolder. It must be quick for most files, and true only for a clear case.
  bool (*is_clearly_input)(const std::string& path);
  std::unique_ptr<Source> (*open)(const std::string& path);
};

}  // namespace opscope::trace
