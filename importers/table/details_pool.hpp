// Turns stored arguments into the model's details. Parsing shapes is slow, so what was parsed for one event is lent to
// the next with the same pattern, and only its numbers are rewritten. Use it from one thread.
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
  std::string call_from;   // Of a Python call, as in "model.py:12".
  std::string call_stack;  // Innermost first, as in "model.py(12): forward;train.py(3): main;".
  std::string module;
  std::string module_type;

  uint32_t pattern = 0;
  std::vector<trace::Value> inputs;
  std::vector<trace::Value> outputs;
  std::vector<trace::Argument> arguments;
  std::vector<trace::Argument*> numbers;  // Where each number goes, in order. Null for one that is not an argument.
  std::unique_ptr<ParsedDetails> next_idle;
};

class DetailsPool {
 public:
  explicit DetailsPool(const ArgumentStore& store) : store_(store), idle_(kSlots) {}

  std::unique_ptr<ParsedDetails> take(Arguments arguments);
  void give_back(std::unique_ptr<ParsedDetails> parsed);

 private:
  static constexpr size_t kSlots = 1 << 13;

  struct Slot {
    std::unique_ptr<ParsedDetails> first;  // All in the list have one pattern.
    size_t count = 0;
  };

  std::unique_ptr<ParsedDetails> parse(Arguments arguments) const;

  const ArgumentStore& store_;
  std::vector<Slot> idle_;
};

}  // namespace opscope::importers
