// Holds the details of one recorded span while its records are decoded.
#pragma once

#include <memory>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::trace {

using SharedValues = std::shared_ptr<const std::vector<Value>>;

// Each record decoder fills in its own part. `details` points into the other members, so the object must not move.
struct SpanContext {
  Details details;
  SharedValues inputs;
  SharedValues outputs;
  Collective collective;
  std::vector<Argument> arguments;
  std::vector<Flow> flows;  // Each flow gets the time of the span's begin.

  Details for_children;  // The details that nested spans inherit.
};

}  // namespace opscope::trace
