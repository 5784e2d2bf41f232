#include "exporters/text/table.hpp"

#include <algorithm>

#include "exporters/text/text.hpp"

namespace opscope::exporters {

void Table::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t at = 0; at < row.size(); ++at) widths[at] = std::max(widths[at], display_width(row[at]));
  }
  std::string out;
  for (const auto& row : rows_) {
    for (size_t at = 0; at < row.size(); ++at) {
      const bool last = at + 1 == row.size();
      const size_t padding = widths[at] - display_width(row[at]);
      if (columns_[at] == Align::kRight) out.append(padding, ' ');
      out += row[at];
      if (columns_[at] == Align::kLeft && !last) out.append(padding, ' ');
      out += last ? "\n" : "  ";
    }
  }
  return out;
}

}  // namespace opscope::exporters
