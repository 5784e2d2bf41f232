#include "exporters/text/text.hpp"

#include <gtest/gtest.h>

#include <random>

#include "exporters/output/json.hpp"
#include "exporters/output/microseconds.hpp"
#include "exporters/text/table.hpp"

namespace opscope::tests {
namespace {

TEST(Text, ATerminalNeverSeesAControlCharacter) {
  EXPECT_EQ(exporters::printable("a\x1b[2J\n\xc2\x9b\xff é😀"), "a\\x1b[2J\\x0a\\u009b\\xff é😀");
}

TEST(Text, JsonReplacesEachByteThatIsNotUtf8) {
  for (const std::string bad : {"\x80", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    std::string replaced;
    for (size_t byte = 0; byte < bad.size(); ++byte) replaced += "\ufffd";
    EXPECT_EQ(json_string(bad), '"' + replaced + '"');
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

TEST(JsonText, EveryByteIsEscapedAlikeWhereverItLies) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string alone(1, static_cast<char>(byte));
    const std::string quoted = json_string(alone);
    for (size_t at = 0; at < 20; ++at) {
      const auto among_letters = [&](const std::string& text) { return std::string(at, 'a') + text + "bcdefghijk"; };
      ASSERT_EQ(json_string(among_letters(alone)), '"' + among_letters(quoted.substr(1, quoted.size() - 2)) + '"');
    }
  }
}

TEST(Microseconds, KeepEveryNanosecondInAnyOrderOfTimes) {
  exporters::Microseconds times;
  std::mt19937_64 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const uint64_t first_ns = random() >> (1 + round % 63);
    for (const uint64_t ns : {first_ns, first_ns + 999, first_ns % 1'000'000, first_ns + 1'000}) {
      std::array<char, exporters::Microseconds::kRoom> room{};
      ASSERT_EQ(std::string(room.data(), times.write(room.data(), ns)), fmt::format("{}.{:03}", ns / 1000, ns % 1000));
    }
  }
}

}  // namespace
}  // namespace opscope::tests
