#include "plugin/options/options.hpp"

#include <gtest/gtest.h>

#include "base/failure.hpp"

namespace opscope::tests {
namespace {

plugin::Options parsed(const char* name, const char* value) {
  plugin::Options options;
  plugin::set_option(options, name, value);
  return options;
}

TEST(Options, ASizeReadsAsPeopleTypeIt) {
  for (const char* text : {"64MB", "64mb", " 64 MB\r\n", "64M", "64000000", "0.064GB", "6.4e7"}) {
    EXPECT_EQ(parsed("buffer", text).buffer, 64'000'000U) << text;
  }
  EXPECT_EQ(parsed("max_size", "2MiB").max_size, 2'097'152U);
}

TEST(Options, ASizeThatMakesNoSenseIsRefused) {
  for (const char* text : {"", "MB", "-1MB", "64", "1,5MB", "nan", "inf", "64 bananas", "1e30"}) {
    EXPECT_THROW(parsed("buffer", text), BadUsage) << text;
  }
}

TEST(Options, ASwitchReadsInItsUsualSpellings) {
  for (const char* text : {"1", "True", "ON", "yes"}) EXPECT_TRUE(parsed("paused", text).paused) << text;
  for (const char* text : {"0", "False", "off", "No"}) EXPECT_FALSE(parsed("paused", text).paused) << text;
  EXPECT_THROW(parsed("paused", "maybe"), BadUsage);
}

}  // namespace
}  // namespace opscope::tests
