// Finds the module and the Python stack of each imported span. They come from the span's own arguments if it has them,
// and otherwise from the python_function spans around it. A backward operator gets those of the forward operator with
// the same sequence number.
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
  // Fills in the span's module and stack. `around` is the details of its parent span. Forward operators must be entered
  // before their backward operators.
  void enter(const trace::Name& name, ParsedDetails& span, const trace::Details& around);
  // How many modules were merged into their parent module because their paths would be too long.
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
  std::map<CallKey, Place> calls_;  // Keyed by the caller's stack and module, and the call's name and pattern.
  std::map<std::tuple<const trace::Frame*, std::string, uint32_t, std::string>, trace::Frame> frames_;
  std::deque<std::string> modules_;
  std::unordered_map<uint32_t, Place> given_;   // Results of given_by(), by argument pattern.
  std::unordered_map<int64_t, Place> forward_;  // The places of forward operators, by sequence number.
  uint64_t too_deep_modules_ = 0;
};

}  // namespace opscope::importers
