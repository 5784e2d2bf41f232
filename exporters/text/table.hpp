// Lays out a table in aligned columns for a terminal. Every cell is escaped with printable().
#pragma once

#include <string>
#include <vector>

namespace opscope::exporters {

enum class Align { kLeft, kRight };

class Table {
 public:
  explicit Table(std::vector<Align> columns) : columns_(std::move(columns)) {}

  void add_row(std::vector<std::string> cells);
  std::string text() const;

 private:
  std::vector<Align> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace opscope::exporters
