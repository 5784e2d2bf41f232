// Turns a span's details (shapes, module, stack, collective and so on) into named arguments for the timeline formats.
// The keys are those of torch.profiler, where it has an equivalent.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "exporters/output/json.hpp"
#include "trace/model/events.hpp"

namespace opscope::exporters {

// These append JSON in the form of torch.profiler's "Input Dims" and "Input type", such as [[8,768],[]] and
// ["float","Scalar"].
void append_sizes_json(std::string& out, std::span<const trace::Value> values);
void append_types_json(std::string& out, std::span<const trace::Value> values);

// Returns the argument's value, or null if the key is missing or its value has another type.
template <typename Type>
const Type* find_argument(std::span<const trace::Argument> arguments, std::string_view key) {
  for (const trace::Argument& argument : arguments) {
    if (argument.key == key) return std::get_if<Type>(&argument.value);
  }
  return nullptr;
}

// Formats and caches stacks in the form of torch.profiler's "Call stack", with the innermost frame first:
// "model.py(12): forward;train.py(40): <module>;".
class StackTexts {
 public:
  // The result is valid until the next call.
  const std::string& of(const trace::Frame& innermost);
  // Call this between processes: the cache is keyed by the addresses of frames, which are freed with their process.
  void next_process() { texts_.clear(); }

 private:
  std::unordered_map<const trace::Frame*, std::string> texts_;
};

// Decides which arguments a span gets. Each format derives from it to define how each type of value is written.
class SpanArgs {
 public:
  virtual ~SpanArgs() = default;

  static bool has_any(const trace::Track& track, const trace::Details& details) {
    return &details != &trace::kNoDetails || track.kind == trace::Track::Kind::kStream;
  }

  void next_process() { stacks_.next_process(); }
  void add_known_at_begin(const trace::Track& track, const trace::Details& details, bool with_stream = true);
  void add_known_at_end(const trace::Span& span);
  // Adds the arguments of an end event, for formats that write a span's begin and end separately.
  void add_to_end_event(const trace::Span& span);
  void add(const trace::Argument& argument);

  virtual void add_integer(std::string_view key, int64_t value) = 0;
  virtual void add_real(std::string_view key, double value) = 0;
  virtual void add_flag(std::string_view key, bool value) = 0;
  virtual void add_text(std::string_view key, std::string_view value) = 0;
  virtual void add_json(std::string_view key, std::string_view value) = 0;

 private:
  std::string_view claim(std::string_view key) { return claimed_.emplace_back(key); }
  void add_inputs(std::span<const trace::Value> inputs);
  void add_context(const trace::Details& details);
  void add_collective(const trace::Collective& collective);

  StackTexts stacks_;
  std::string scratch_;
  std::vector<std::string_view> claimed_;  // The keys already written, which Details::arguments must not repeat.
};

// Writes the arguments as the members of a JSON object.
class JsonArgs : public SpanArgs {
 public:
  void clear() { object_.clear(); }
  std::string take() {
    std::string taken = members();
    clear();
    return taken;
  }
  const std::string& members() const { return object_.members(); }

  void add_integer(std::string_view key, int64_t value) override { object_.add(key, value); }
  void add_real(std::string_view key, double value) override { object_.add(key, value); }
  void add_flag(std::string_view key, bool value) override { object_.add(key, value); }
  void add_text(std::string_view key, std::string_view value) override { object_.add(key, value); }
  void add_json(std::string_view key, std::string_view value) override { object_.add_json(key, value); }

 private:
  JsonObject object_;
};

}  // namespace opscope::exporters
