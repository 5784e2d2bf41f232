// Converts an event's stored arguments into the model's trace::Details.
//
// Parsing shapes is slow, so parsed details are pooled by their pattern (see argument_store.hpp). The next event with
// the same pattern reuses the object, and only the numbers in it are rewritten.
#pragma once

#include <memory>
#include <vector>

#include "importers/table/argument_store.hpp"
#include "trace/model/details.hpp"

namespace opscope::importers {

struct ParsedDetails {
  trace::Details details;
  bool cut = false;
  bool backward = false;
  std::string call_from;   // Where a Python function was called from, as in "model.py:12".
  std::string call_stack;  // Innermost first, as in "model.py(12): forward;train.py(3): main;".
  std::string module;
  std::string module_type;

  uint32_t pattern = 0;
  std::vector<trace::Value> inputs;
  std::vector<trace::Value> outputs;
  std::vector<trace::Argument> arguments;
  // For each number of the event, in order, the argument to write it to. Null if it goes to a field of `details`.
  std::vector<trace::Argument*> numbers;
  std::unique_ptr<ParsedDetails> next_idle;
};

class DetailsPool {
 public:
  explicit DetailsPool(const ArgumentStore& store) : store_(store), idle_(kSlots) {}

  // Returns the details of one event. Pass them to give_back() afterwards, so that they can be reused.
  std::unique_ptr<ParsedDetails> take(Arguments arguments);
  void give_back(std::unique_ptr<ParsedDetails> parsed);

 private:
  static constexpr size_t kSlots = 1 << 13;

  struct Slot {
    std::unique_ptr<ParsedDetails> first;  // A linked list of idle objects, all with the same pattern.
    size_t count = 0;
  };

  std::unique_ptr<ParsedDetails> parse(Arguments arguments) const;

  const ArgumentStore& store_;
  std::vector<Slot> idle_;
};

}  // namespace opscope::importers
