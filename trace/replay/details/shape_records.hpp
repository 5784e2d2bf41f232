// Reads the records of the shapes and memory tracers. Use each object from one thread.
#pragma once

#include <string>
#include <unordered_map>

#include "recording/format/records.hpp"
#include "trace/replay/details/span_context.hpp"

namespace opscope::trace {

// A model repeats its calls, so spans share the values of like records, up to a budget.
class ShapeRecords {
 public:
  // The bytes of a kInputs or a kOutputs.
  void read(bool are_inputs, std::string_view bytes, SpanContext& context);
  // How many of the records that were read had no room for all their values.
  uint64_t cut_records() const { return cut_records_; }

 private:
  struct Known {
    SharedValues values;
    bool is_cut;
  };

  const Known& values_in(std::string_view bytes);

  uint64_t cut_records_ = 0;
  std::unordered_map<std::string, Known> known_;
  std::string key_;  // Kept for its room.
  size_t known_bytes_ = 0;
};

// Sends it to the sink, unless the record is damaged.
void read_allocation(const recording::Record& record, const Track& track, int64_t ns, Sink& sink);

}  // namespace opscope::trace
