// Works out each span's module and Python stack: from its own arguments, from the python_function spans around it, or
// for a backward operator, from its forward one. Use it from one thread.
#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>

#include "importers/table/details_pool.hpp"
#include "trace/model/events.hpp"

namespace opscope::importers {

class PythonContext {
 public:
  // Fills in the span's details, given those of the span around it. Forward operators must come before backward ones.
  void enter(const trace::Name& name, ParsedDetails& span, const trace::Details& around);
  // Modules that count as the one around them, because their paths would be too long.
  uint64_t too_deep_modules() const { return too_deep_modules_; }

 private:
  struct Place {
    std::string_view module;
    std::string_view module_type;
    const trace::Frame* stack = nullptr;
  };

  Place given_by(const ParsedDetails& span);
  const trace::Frame* frame_named(const trace::Frame* caller, std::string_view text);
  Place inside_call(const trace::Name& name, const ParsedDetails& call, Place place);
  const trace::Frame* frame(const trace::Frame* caller, std::string_view file, uint32_t line,
                            std::string_view function);

  using CallKey = std::tuple<const trace::Frame*, const char*, uint32_t, uint32_t>;
  std::map<CallKey, Place> calls_;  // By the stack and module around a call, and its name and pattern.
  std::map<std::tuple<const trace::Frame*, std::string, uint32_t, std::string>, trace::Frame> frames_;
  std::deque<std::string> modules_;
  std::unordered_map<uint32_t, Place> given_;   // By pattern.
  std::unordered_map<int64_t, Place> forward_;  // By sequence number.
  uint64_t too_deep_modules_ = 0;
};

}  // namespace opscope::importers
