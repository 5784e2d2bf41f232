// The details of one recorded span, while its records are read. Use it from one thread.
#pragma once

#include <memory>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

using SharedValues = std::shared_ptr<const std::vector<Value>>;

// A reader of records fills in what it knows. `details` points into the rest, so the object never moves.
struct SpanContext {
  Details details;
  SharedValues inputs;
  SharedValues outputs;
  Collective collective;
  std::vector<Flow> flows;  // They take the time of the span's begin.

  Details for_children;  // What a span inside it starts with.
};

}  // namespace opscope::trace
