#include "exporters/formats/csv.hpp"

#include <fmt/format.h>

#include "exporters/text/summary_fields.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

// Quotes a cell where needed. A spreadsheet evaluates a cell that starts with =, +, - or @ as a formula, even after
// spaces, so such a cell gets a leading apostrophe.
std::string csv_cell(std::string_view text) {
  std::string plain = printable(text);
  const size_t first = plain.find_first_not_of(' ');
  const bool is_formula =
      first != std::string::npos && std::string_view("=+-@").find(plain[first]) != std::string_view::npos;
  if (!is_formula && plain.find_first_of("\",; ") == std::string::npos) return plain;
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char c : plain) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string csv_cell(std::integral auto number) { return fmt::to_string(number); }
std::string csv_cell(std::nullptr_t) { return {}; }

}  // namespace

std::vector<trace::FileInfo> write_csv(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  analysis::Summary summary = analysis::summarize(trace, {}, progress);
  const SummaryFields fields(summary);
  const analysis::SummaryRow blank;
  std::string text;
  for (const SummaryField& field : fields.of(blank)) text.append(field.key).append(",");
  text.back() = '\n';
  for (const analysis::SummaryRow& row : summary.rows) {
    for (const SummaryField& field : fields.of(row))
      text += std::visit([](auto value) { return csv_cell(value); }, field.value) + ",";
    text.back() = '\n';
  }
  out.write(text);
  return std::move(summary.file_infos);
}

}  // namespace opscope::exporters
