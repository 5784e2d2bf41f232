// Writes the totals of a job's processes in Prometheus's text format. docs/metrics.md lists the metrics.
#pragma once

#include <map>
#include <string>

#include "cli/metrics/process_totals.hpp"

namespace opscope::cli {

std::string prometheus_text(const std::map<pid_t, ProcessTotals>& processes);

}  // namespace opscope::cli
