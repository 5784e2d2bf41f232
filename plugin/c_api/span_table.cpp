#include "plugin/c_api/span_table.hpp"

#include <memory>

#include "exporters/formats/span_table.hpp"
#include "exporters/output/json.hpp"
#include "plugin/c_api/boundary.hpp"
#include "plugin/c_api/reading.hpp"

namespace opscope::plugin {
namespace {

std::string describe_span_columns(const std::vector<exporters::SpanColumn>& columns) {
  constexpr std::array<std::string_view, 4> kKinds{"integer", "optional integer", "flag", "text"};
  std::vector<exporters::JsonObject> list;
  for (const exporters::SpanColumn& column : columns) {
    const void* cells = column.codes.empty() ? static_cast<const void*>(column.integers.data()) : column.codes.data();
    list.emplace_back()
        .add("name", column.name)
        .add("kind", kKinds.at(static_cast<size_t>(column.kind)))
        .add("address", reinterpret_cast<uintptr_t>(cells))
        .add("texts", column.texts);
  }
  return exporters::JsonObject().add("columns", list).text();
}

// Owns the strings and columns that the opscope_span_table points to.
struct OwnedSpanTable : opscope_span_table {
  explicit OwnedSpanTable(trace::Trace& trace)
      : opscope_span_table{}, table(exporters::tabulate_spans(trace)), own_json(describe_span_columns(table.columns)) {
    own_warnings = warning_lines(trace, table.file_infos);
    warnings = own_warnings.c_str();
    columns_json = own_json.c_str();
    rows = table.rows;
  }

  exporters::SpanTable table;
  std::string own_json;
  std::string own_warnings;
};

}  // namespace
}  // namespace opscope::plugin

opscope_status opscope_read_span_table(const char* const* inputs, const char* const* part, opscope_span_table** table) {
  namespace plugin = opscope::plugin;
  return plugin::guarded([&] {
    opscope::trace::Trace trace = plugin::open_part(inputs, part);
    *table = std::make_unique<plugin::OwnedSpanTable>(trace).release();
  });
}

void opscope_free_span_table(opscope_span_table* table) { delete static_cast<opscope::plugin::OwnedSpanTable*>(table); }
