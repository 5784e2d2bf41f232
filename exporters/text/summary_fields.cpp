#include "exporters/text/summary_fields.hpp"

#include <algorithm>

namespace opscope::exporters {

SummaryFields::SummaryFields(const analysis::Summary& summary)
    : by(summary.by),
      is_sampled(summary.sample.has_value()),
      has_directions(by == analysis::GroupBy::kModule || by == analysis::GroupBy::kClass ||
                     by == analysis::GroupBy::kLine),
      has_device(summary.has_device_work && by != analysis::GroupBy::kKernel),
      has_flops(by == analysis::GroupBy::kShape ||
                std::any_of(summary.rows.begin(), summary.rows.end(), [](const auto& row) { return row.flops > 0; })),
      has_memory(summary.has_allocations && by != analysis::GroupBy::kKernel),
      has_ranks(!summary.rows.empty() && summary.rows.front().ranks) {}

std::vector<SummaryField> SummaryFields::of(const analysis::SummaryRow& row) const {
  SummaryField self{"self_ns", nullptr};
  if (!is_sampled) self.value = row.self_ns;
  std::vector<SummaryField> fields{{"name", row.name},
                                   {"category", row.category},
                                   {"count", row.count},
                                   {"total_ns", row.total_ns},
                                   self,
                                   {"min_ns", row.min_ns},
                                   {"max_ns", row.max_ns},
                                   {"mean_ns", row.mean_ns},
                                   {"p50_ns", row.p50_ns},
                                   {"p99_ns", row.p99_ns},
                                   {"device_ns", row.device_ns},
                                   {"cut", row.cut}};
  const auto add = [&](bool present, std::initializer_list<SummaryField> more) {
    if (present) fields.insert(fields.end(), more);
  };
  add(by == analysis::GroupBy::kFunction, {{"class", row.note},
                                           {"file", row.file},
                                           {"line", uint64_t{row.line}},
                                           {"samples", row.samples},
                                           {"estimated", row.estimated},
                                           {"in_operators_ns", row.in_operators_ns},
                                           {"outside_operators_ns", row.total_ns - row.in_operators_ns},
                                           {"self_in_operators_ns", row.self_in_operators_ns},
                                           {"self_outside_operators_ns", row.self_ns - row.self_in_operators_ns},
                                           {"waiting_ns", row.waiting_ns}});
  add(is_sampled, {{"estimated", row.estimated}, {"samples", row.samples}});
  add(by == analysis::GroupBy::kShape, {{"op", row.note}});
  add(by == analysis::GroupBy::kModule, {{"class", row.note}});
  add(by == analysis::GroupBy::kClass, {{"class", row.name}, {"modules", row.modules}});
  add(by == analysis::GroupBy::kLine, {{"function", row.note}});
  add(has_directions, {{"forward_ns", row.forward_ns}, {"backward_ns", row.backward_ns}});
  add(has_device, {{"self_device_ns", row.self_device_ns}});
  add(has_flops, {{"flops", row.flops},
                  {"self_flops", row.self_flops},
                  {"bytes_moved", row.bytes_moved},
                  {"flops_per_second", row.flops_per_second}});
  add(has_memory, {{"allocated_bytes", row.allocated_bytes}, {"net_bytes", row.net_bytes}});
  const analysis::RankSpread ranks = row.ranks.value_or(analysis::RankSpread{});
  add(has_ranks, {{"rank_min_ns", ranks.min_ns},
                  {"rank_median_ns", ranks.median_ns},
                  {"rank_max_ns", ranks.max_ns},
                  {"slowest_rank", uint64_t{ranks.slowest_rank}}});
  return fields;
}

}  // namespace opscope::exporters
