// Reads a trace as a table with one row for each span, in batches of bounded size. docs/tables.md describes the
// columns. The Arrow stream, to_pandas() and the Parquet export are built on it.
//
// Rows are in the order of the spans' begins, but much of a row is known only at the span's end, which for an outer
// span may be many batches later. So the trace is read twice. The first read finds the steps, and notes the ends of the
// few spans that outlast their batch.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "base/interner.hpp"
#include "trace/trace.hpp"

namespace opscope::exporters {

enum class ColumnKind : uint8_t { kInteger, kOptionalInteger, kFlag, kText, kTime };

struct SpanColumn {
  const char* name;
  ColumnKind kind;
};

// In the order of span_table::Column.
inline constexpr auto kSpanColumns = [] {
  using enum ColumnKind;
  return std::to_array<SpanColumn>({{"name", kText},
                                    {"category", kText},
                                    {"process", kText},
                                    {"pid", kInteger},
                                    {"rank", kOptionalInteger},
                                    {"track", kText},
                                    {"tid", kOptionalInteger},
                                    {"lane", kInteger},
                                    {"device", kOptionalInteger},
                                    {"stream", kOptionalInteger},
                                    {"begin_ns", kInteger},
                                    {"end_ns", kInteger},
                                    {"duration_ns", kInteger},
                                    {"self_ns", kInteger},
                                    {"device_ns", kInteger},
                                    {"self_device_ns", kInteger},
                                    {"cut", kFlag},
                                    {"depth", kInteger},
                                    {"parent", kOptionalInteger},
                                    {"launcher", kOptionalInteger},
                                    {"step", kOptionalInteger},
                                    {"module", kText},
                                    {"module_type", kText},
                                    {"backward", kFlag},
                                    {"shapes", kText},
                                    {"dtypes", kText},
                                    {"output_shapes", kText},
                                    {"call_stack", kText},
                                    {"collective", kText},
                                    {"sequence_number", kOptionalInteger},
                                    {"correlation", kOptionalInteger},
                                    {"id", kInteger},
                                    {"host", kText},
                                    {"time", kTime},
                                    {"wall_ns", kInteger},
                                    {"args", kText},
                                    {"step_args", kText}});
}();

struct SpanBatch {
  static constexpr size_t kMaxRows = 1 << 16;
  static constexpr int64_t kMissing = std::numeric_limits<int64_t>::min();

  struct Column {
    // A flag is 0 or 1, a time is in microseconds since 1970, and a text is an index into `texts`. The vector is empty
    // if every cell is missing, or 0 in a column that cannot have missing cells.
    std::vector<int64_t> cells;
    Interner texts;  // Valid UTF-8.
  };

  size_t rows = 0;
  std::array<Column, kSpanColumns.size()> columns;
};

class SpanTable {
 public:
  // Does the first read. The trace must outlive the table.
  explicit SpanTable(trace::Trace& trace);
  SpanTable(const SpanTable&) = delete;
  SpanTable& operator=(const SpanTable&) = delete;
  ~SpanTable();

  const std::vector<trace::FileInfo>& file_infos() const { return file_infos_; }
  // `take` may throw to end the read.
  void read(const std::function<void(std::unique_ptr<SpanBatch>)>& take) const;

  struct Foresight;

 private:
  trace::Trace& trace_;
  std::unique_ptr<Foresight> foresight_;
  std::vector<trace::FileInfo> file_infos_;
};

}  // namespace opscope::exporters
