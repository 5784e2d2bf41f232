// Builds curves of one process's memory use over time, for the report. Time is divided into a fixed number of slices,
// and each slice keeps its highest and its last point, so no peak is lost.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/explain/process_stats.hpp"

namespace opscope::analysis {

struct MemoryPoint {
  int64_t ns;
  int64_t bytes;
};

struct MemoryCurve {
  std::string name;
  std::vector<MemoryPoint> points;  // In time order.
};

class MemoryCurveBuilder : public trace::Consumer {
 public:
  static constexpr size_t kMaxCurves = 8;

  explicit MemoryCurveBuilder(const Extent& extent) : extent_(extent) {}

  void allocation(const trace::Track& track, const trace::Allocation& allocation) override;
  void counter(const trace::CounterValue& sample) override;

  std::vector<MemoryCurve> take() const;
  bool left_out_curves() const { return left_out_curves_; }

 private:
  struct Slice {
    MemoryPoint highest;
    MemoryPoint last;
  };

  void add(std::string_view source, std::string_view quantity, MemoryPoint point);

  Extent extent_;
  std::map<std::string, std::vector<std::optional<Slice>>> curves_;
  std::string name_;
  bool left_out_curves_ = false;
};

}  // namespace opscope::analysis
