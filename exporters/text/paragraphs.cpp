#include "exporters/text/paragraphs.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "exporters/text/text.hpp"

namespace opscope::exporters {

std::string paragraph(std::string_view lead, std::string_view users_text) {
  constexpr size_t kParagraphColumns = 110;
  const std::string text = printable(users_text);
  std::string out(lead);
  size_t column = lead.size();
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find(' ', at), text.size());
    const std::string_view word = std::string_view(text).substr(at, end - at);
    if (column > lead.size() && column + 1 + display_width(word) > kParagraphColumns) {
      out.append("\n").append(column = lead.size(), ' ');
    } else if (at > 0) {
      out += ' ';
      ++column;
    }
    out += word;
    column += display_width(word);
    at = end + 1;
  }
  return out + "\n";
}

std::string list_shares(std::vector<NamedShare> parts, uint64_t total_ns) {
  std::sort(parts.rbegin(), parts.rend());
  std::vector<std::string> texts;
  for (const auto& [ns, name] : parts) {
    if (ns > total_ns / 200) texts.push_back(name + " " + analysis::format_share(ns, total_ns));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace opscope::exporters
