// Lists the fields of a summary row by key. The JSON and the CSV both use this list, so they have the same fields.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/summary/summary.hpp"

namespace opscope::exporters {

struct SummaryField {
  std::string_view key;
  std::variant<std::nullptr_t, std::string_view, uint64_t, int64_t, bool> value;  // Null if unknown.
};

// Decides which fields a summary has. All its rows have the same ones: a fixed set, plus the optional fields for which
// the trace has data.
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
