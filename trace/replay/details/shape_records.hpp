// Decodes the records of the shapes tracer (an operator's inputs and outputs) and of the memory tracer (allocations).
#pragma once

#include <string>
#include <unordered_map>

#include "recording/format/records.hpp"
#include "trace/replay/details/python_records.hpp"
#include "trace/replay/details/span_context.hpp"

namespace opscope::trace {

// A model repeats the same calls, so decoded values are cached by the record's bytes and shared between spans. The
// cache is cleared when it exceeds a size limit.
class ShapeRecords {
 public:
  // Decodes the bytes of a kInputs or kOutputs record into `context`.
  void read(bool are_inputs, std::string_view bytes, SpanContext& context);
  // Returns how many of the records read so far were truncated, because their values did not all fit.
  uint64_t cut_records() const { return cut_records_; }

 private:
  struct Known {
    SharedValues values;
    bool is_cut;
  };

  const Known& values_in(std::string_view bytes);

  uint64_t cut_records_ = 0;
  std::unordered_map<std::string, Known> known_;
  std::string key_;  // A member, so that lookups reuse its buffer.
  size_t known_bytes_ = 0;
};

// Decodes an allocation record and sends it to the sink. A damaged record is ignored.
void read_allocation(const recording::Record& record, const Track& track, int64_t ns, PythonRecords& python,
                     Sink& sink);

}  // namespace opscope::trace
