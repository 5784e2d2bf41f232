// The events of a torch.profiler profile as JSON, from which the Python package builds torch's own objects.
// plugin/python/opscope/_profile_events.py is the only reader, and names the fields of each row.
#pragma once

#include <string>

#include "analysis/torch_profile/events.hpp"

namespace opscope::exporters {

// {"kinds": [...], "rows": [...]}, with one row for each kind of call.
std::string profile_totals_json(const analysis::ProfileEvents& events);
// The same, with one row for each event. Times count from `from_ns`.
std::string profile_events_json(const analysis::ProfileEvents& events, int64_t from_ns);

}  // namespace opscope::exporters
