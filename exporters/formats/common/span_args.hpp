// A span's details as named arguments, under torch.profiler's keys where it has one. Use each object from one thread.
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

// As torch.profiler's "Input Dims" and "Input type": [[8,768],[]] and ["float","Scalar"].
void append_sizes_json(std::string& out, std::span<const trace::Value> values);
void append_types_json(std::string& out, std::span<const trace::Value> values);

// Null if there is none of that key and type.
template <typename Type>
const Type* find_argument(std::span<const trace::Argument> arguments, std::string_view key) {
  for (const trace::Argument& argument : arguments) {
    if (argument.key == key) return std::get_if<Type>(&argument.value);
  }
  return nullptr;
}

// As torch.profiler's "Call stack", innermost first: "model.py(12): forward;train.py(40): <module>;".
class StackTexts {
 public:
  // Lasts until the next call.
  const std::string& of(const trace::Frame& innermost);
  // Frames last only as long as their process.
  void next_process() { texts_.clear(); }

 private:
  std::unordered_map<const trace::Frame*, std::string> texts_;
};

// Decides which arguments a span has. A format says how each type of value is written.
class SpanArgs {
 public:
  virtual ~SpanArgs() = default;

  static bool has_any(const trace::Track& track, const trace::Details& details) {
    return &details != &trace::kNoDetails || track.kind == trace::Track::Kind::kStream;
  }

  void next_process() { stacks_.next_process(); }
  void add_known_at_begin(const trace::Track& track, const trace::Details& details, bool with_stream = true);
  void add_known_at_end(const trace::Span& span);
  // For a format that has written the span's begin already.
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
  std::vector<std::string_view> claimed_;  // A free-form argument must not repeat one of these keys.
};

// The members of a JSON object.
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
