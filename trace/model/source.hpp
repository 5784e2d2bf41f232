// One input file as a stream of spans. There is one implementation per readable format. Use it from one thread.
#pragma once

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
  // Equal for a recording and the snapshots of it, which hold the same spans.
  virtual uint64_t run_id() const = 0;
  virtual bool is_snapshot() const = 0;
  // Whether opscope exported it from other files.
  virtual bool is_export() const { return false; }
  virtual bool has_timeline() const = 0;

  virtual std::optional<StepRange> steps() const = 0;
  // In order of time, from its own start. Where steps() starts at 0, that step may have no mark.
  virtual std::vector<StepMark> step_marks() { return {}; }
  // Adds the class of each module that was called, by its path, also of one that no span has.
  virtual void add_module_types(std::map<std::string, std::string>& /*types*/) const {}

  // Sends the tracks and spans that touch `window`, with `offset_ns` added to the times, and perhaps a few beside it.
  // The window is in those shifted times. May be called again.
  virtual FileInfo read(Sink& sink, int64_t offset_ns, const Window& window, const Progress& progress) = 0;
};

// How files become sources.
struct Opener {
  // Whether a file in a folder looks like a trace, readable or not. Any other is passed over in silence.
  bool (*is_input)(const std::string& path);
  // The same for a file in a subfolder. It must be quick for most files, and true only for a clear case.
  bool (*is_clearly_input)(const std::string& path);
  std::unique_ptr<Source> (*open)(const std::string& path);
};

}  // namespace opscope::trace
