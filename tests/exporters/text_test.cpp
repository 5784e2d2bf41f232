#include "exporters/text.hpp"

#include <gtest/gtest.h>

#include "exporters/json.hpp"
#include "exporters/table.hpp"

namespace opscope::tests {
namespace {

TEST(Text, ATerminalNeverSeesAControlCharacter) {
  EXPECT_EQ(exporters::printable("a\x1b[2J\n\xc2\x9b\xff é😀"), "a\\x1b[2J\\x0a\\u009b\\xff é😀");
}

TEST(Text, JsonReplacesEachByteThatIsNotUtf8) {
  for (const std::string bad : {"\x80", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    std::string replaced;
    for (size_t byte = 0; byte < bad.size(); ++byte) replaced += "\ufffd";
    EXPECT_EQ(exporters::json_string(bad), '"' + replaced + '"');
  }
}

TEST(Text, ADurationKeepsThreeDigitsAcrossUnits) {
  EXPECT_EQ(exporters::format_duration(999), "999 ns");
  EXPECT_EQ(exporters::format_duration(9'996), "10.0 us");
  EXPECT_EQ(exporters::format_duration(999'600), "1.00 ms");
  EXPECT_EQ(exporters::format_duration(7'200'000'000'000), "7200 s");
}

TEST(Text, AShellWordIsQuotedOnlyWhenItMustBe) {
  EXPECT_EQ(exporters::shell_word("runs/a-1.opscope"), "runs/a-1.opscope");
  EXPECT_EQ(exporters::shell_word("it's $x"), "'it'\\''s $x'");
}

TEST(Text, ATableAlignsWideCharacters) {
  exporters::Table table({exporters::Align::kLeft, exporters::Align::kRight});
  table.add_row({"前向", "1"});
  table.add_row({"abc", "22"});
  EXPECT_EQ(table.text(), "前向   1\nabc   22\n");
}

}  // namespace
}  // namespace opscope::tests
