// A summary row's figures under their JSON keys, which the CSV's columns share. Any thread may call it.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/summary/summary.hpp"

namespace opscope::exporters {

struct SummaryField {
  std::string_view key;
  std::variant<std::nullptr_t, std::string_view, uint64_t, int64_t, bool> value;  // Null if it is unknown.
};

// Every row of a summary has the same keys: the fixed ones, and those for which the trace had something.
class SummaryFields {
 public:
  explicit SummaryFields(const analysis::Summary& summary);

  std::vector<SummaryField> of(const analysis::SummaryRow& row) const;

  const analysis::GroupBy by;
  const bool is_sampled;
  const bool has_directions;
  const bool has_device;
  const bool has_flops;
  const bool has_memory;
  const bool has_ranks;
};

}  // namespace opscope::exporters
