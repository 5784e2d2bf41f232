#include "plugin/options/selection.hpp"

#include "base/failure.hpp"
#include "plugin/options/values.hpp"

namespace opscope::plugin {

void set_part(trace::Selection& selection, std::string_view name, std::string_view value) {
  if (name == "unit") {
    if (value.empty()) throw BadUsage("unit cannot be empty; give the name of a scope, as in request");
    selection.unit = value;
    return;
  }
  if (name != "from" && name != "to" && name != "steps")
    throw BadUsage("unknown part '{}'; select a part of the trace with `from`, `to`, `steps` or `unit`", name);
  try {
    if (name == "steps") {
      const auto [first, last] = parse_range(value);
      selection.steps = {first, last};
    } else {
      (name == "from" ? selection.from_ns : selection.to_ns) = parse_time_ns(value);
    }
  } catch (const BadUsage& problem) {
    throw BadUsage("{} cannot be '{}'; {}", name, value, problem.what());
  }
}

}  // namespace opscope::plugin
