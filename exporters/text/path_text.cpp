#include "exporters/text/path_text.hpp"

#include "exporters/text/paragraphs.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {

std::string path_text(std::string_view title, const analysis::CriticalPath& path) {
  constexpr size_t kRowsInText = 4;
  std::vector<NamedShare> parts;
  for (size_t part = 0; part < analysis::kPathParts; ++part)
    parts.emplace_back(path.parts_ns[part], analysis::kPathPartNames[part].second);
  const std::string list = list_shares(std::move(parts), path.length_ns);
  std::string out = paragraph("", fmt::format("{}: {}", title, list.empty() ? "nothing" : list));
  for (const auto& [key, member] : analysis::kPathLists) {
    std::vector<NamedShare> rows;
    for (const analysis::PathRow& row : path.*member) {
      if (rows.size() < kRowsInText) rows.emplace_back(row.ns, row.name);
    }
    if (const std::string shares = list_shares(std::move(rows), path.length_ns); !shares.empty())
      out += paragraph(fmt::format("  {:<13}", fmt::format("By {}:", key)), shares);
  }
  return out;
}

JsonObject path_object(const analysis::CriticalPath& path) {
  JsonObject parts;
  for (size_t part = 0; part < analysis::kPathParts; ++part) {
    if (path.parts_ns[part] > 0) parts.add(analysis::kPathPartNames[part].first, path.parts_ns[part]);
  }
  JsonObject json;
  json.add("length_ns", path.length_ns).add("steps", path.steps).add("ns_by_part", parts);
  for (const auto& [key, member] : analysis::kPathLists) {
    std::vector<JsonObject> rows;
    for (const analysis::PathRow& row : path.*member) {
      JsonObject& object = rows.emplace_back().add("name", row.name).add("ns", row.ns);
      if (!row.code.function.empty())
        object.add("function", row.code.function).add("file", row.code.file).add("line", row.code.line);
    }
    json.add(fmt::format("by_{}", key), rows);
  }
  return json.add("inferred_stream_waits", path.inferred_stream_waits).add("assumptions", path.assumptions);
}

}  // namespace opscope::exporters
