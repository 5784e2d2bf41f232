// Loads a whole trace into memory as columns, with one row for each span. to_pandas() is built on it.
#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "trace/trace.hpp"

namespace opscope::exporters {

struct SpanColumn {
  enum class Kind : uint8_t { kInteger, kOptionalInteger, kFlag, kText };
  static constexpr int64_t kMissing = std::numeric_limits<int64_t>::min();

  std::string_view name;
  Kind kind;
  std::vector<int64_t> integers{};
  std::vector<int32_t> codes{};      // 0 or 1 in a flag column. In a text column, an index into `texts` or -1.
  std::vector<std::string> texts{};  // Distinct, and valid UTF-8.
};

struct SpanTable {
  size_t rows = 0;
  std::vector<SpanColumn> columns;
  std::vector<trace::FileInfo> file_infos;
};

// A span's row comes before those of the spans inside it. docs/exporting.md describes the columns.
SpanTable tabulate_spans(trace::Trace& trace);

}  // namespace opscope::exporters
