// One input file as a stream of spans. There is one implementation per readable format. Use it from one thread.
#pragma once

#include "trace/model.hpp"

namespace opscope::trace {

class Source {
 public:
  virtual ~Source() = default;
  virtual Process process() const = 0;
  virtual int64_t start_wall_ns() const = 0;
  // Sends every track and span, with `offset_ns` added to the times. May be called again.
  virtual Report read(Sink& sink, int64_t offset_ns, const Progress& progress) = 0;
};

}  // namespace opscope::trace
