// A finding: one cause of lost time that `opscope explain` reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opscope::analysis {

// The strings may contain names from the trace, which can hold any bytes. Escape them before showing them.
struct Finding {
  std::string kind;  // A stable key, such as "data_loading". docs/explain.md lists them.
  uint64_t cost_ns = 0;
  std::string message;  // One line, with no full stop.
  std::string evidence;
  std::string advice;
  std::optional<uint32_t> rank{};  // Set if the finding blames one rank.
  bool is_hang = false;
};

}  // namespace opscope::analysis
