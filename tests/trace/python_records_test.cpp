#include "recording/format/python_records.hpp"

#include "hooks/tracks.hpp"
#include "recording/write/name_table.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

class PythonRecordsTest : public RecordingTest {
 protected:
  static recording::NameId frame(recording::NameId caller, uint32_t line) {
    const recording::FrameEntry entry{caller, hooks::tracks::intern("model.py"), line};
    return hooks::tracks::intern(std::string(bytes_of(entry)) + "forward");
  }

  // Reads an operator that has this record. Returns its stack's line numbers, innermost first, and its module.
  std::pair<std::vector<uint32_t>, std::string> read(recording::RecordKind kind, recording::NameId id) {
    struct Context : trace::Consumer {
      void end(const trace::Track& /*track*/, const trace::Span& span) override {
        for (const auto* at = span.details.stack; at != nullptr; at = at->caller) found.first.push_back(at->line);
        found.second = span.details.module;
      }
      std::pair<std::vector<uint32_t>, std::string> found;
    } context;
    start();
    {
      const Operator op("described");
      recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t) { writer.describe(kind, id); });
    }
    stop();
    trace::Trace({path_}).read(context);
    return context.found;
  }
};

TEST_F(PythonRecordsTest, FramesThatCallEachOtherStillMakeAStackThatEnds) {
  const recording::NameId next = frame(0, 7001) + 1;
  ASSERT_EQ(frame(next + 1, 1), next);
  EXPECT_EQ(read(recording::RecordKind::kStack, frame(next, 2)).first, (std::vector<uint32_t>{2, 1}));
}

TEST_F(PythonRecordsTest, AStackThatIsDeeperThanAnyWrittenKeepsItsInnermostFrames) {
  recording::NameId stack = 0;
  for (uint32_t line = 1; line <= 1500; ++line) stack = frame(stack, line);
  const auto lines = read(recording::RecordKind::kStack, stack).first;
  EXPECT_EQ(lines.at(0), 1500U);
  EXPECT_LE(lines.size(), 1024U);
}

TEST_F(PythonRecordsTest, ADetailThatIsLostOrMalformedIsNoContext) {
  for (const recording::NameId id : {recording::kInBackwardPass - 1, hooks::tracks::intern("short")}) {
    EXPECT_TRUE(read(recording::RecordKind::kStack, id).first.empty());
    EXPECT_EQ(read(recording::RecordKind::kModule, id).second, "");
  }
}

}  // namespace
}  // namespace opscope::tests
