#include <random>

#include "base/failure.hpp"
#include "recording/format/block.hpp"
#include "tests/support/recordings.hpp"

namespace opscope::tests {
namespace {

class Damage : public RecordingTest {
 protected:
  static constexpr size_t kSpans = 1 + 10 * 1001;

  void SetUp() override {
    start();
    {
      const Operator around("around");
      for (int round = 0; round < 10; ++round) {
        const Operator outer("outer");
        run_operators("inner", 1000);
      }
    }
    stop();
    whole_ = read_small_file(path_);
  }

  Seen read_as(std::string_view bytes) {
    EXPECT_TRUE(File(path_, O_WRONLY | O_TRUNC).write(bytes));
    return read_back(path_);
  }

  std::string failure_for(std::string_view bytes) {
    try {
      read_as(bytes);
    } catch (const Failure& failure) {
      return failure.what();
    }
    return "";
  }

  std::vector<recording::Block> chunk_blocks() const {
    std::vector<recording::Block> blocks;
    const File file(path_, O_RDONLY);
    for (uint64_t at = sizeof(recording::FileHeader);
         const auto block = recording::read_block(file, at, file.size());) {
      if (block->header.kind == recording::BlockKind::kChunk) blocks.push_back(*block);
      at = block->end();
    }
    return blocks;
  }

  std::string whole_;
};

TEST_F(Damage, AFileThatIsNoRecordingIsRefusedByName) {
  EXPECT_EQ(failure_for("{\"traceEvents\": []}"),
            path_ + ": is not an opscope recording; give a file that opscope recorded");
  EXPECT_NE(failure_for("").find(path_ + ": is empty"), std::string::npos);
}

TEST_F(Damage, ANewerVersionIsRefusedByName) {
  whole_[8] = 9;
  EXPECT_EQ(failure_for(whole_), path_ + ": written by format 9, and this opscope reads up to 1; upgrade opscope");
}

TEST_F(Damage, OneBadByteInAnyChunkLosesThatChunkAloneAndIsCounted) {
  const auto blocks = chunk_blocks();
  ASSERT_GE(blocks.size(), 5U);
  for (const recording::Block& block : blocks) {
    for (const uint64_t at : {block.offset, block.offset + 30, block.end() - 1}) {
      std::string damaged = whole_;
      damaged[at] ^= 0x40;
      const Seen seen = read_as(damaged);
      EXPECT_EQ(seen.file_info.damaged_chunks, 1U);
      EXPECT_GE(seen.spans.size(), kSpans - recording::kChunkWords / 2 - 2);
      EXPECT_EQ(seen.spans.size() + seen.file_info.dropped.damaged, kSpans) << "byte " << at;
      for (const SeenSpan& span : seen.spans) ASSERT_TRUE(span.name != "inner" || span.parent == "outer");
    }
  }
}

TEST_F(Damage, AFileCutShortGivesItsWholeChunksAndSaysSo) {
  size_t before = 0;
  for (const recording::Block& block : chunk_blocks()) {
    const Seen seen = read_as(std::string_view(whole_).substr(0, block.end() + 5));
    EXPECT_GT(seen.spans.size(), before);
    EXPECT_FALSE(seen.file_info.complete);
    EXPECT_EQ(seen.file_info.damaged_bytes, 5U);
    before = seen.spans.size();
  }
  EXPECT_EQ(before, kSpans);
}

TEST_F(Damage, NoBadByteAfterTheHeaderGoesUnreported) {
  std::mt19937 random(1);
  for (int attempt = 0; attempt < 40; ++attempt) {
    std::string damaged = whole_;
    const size_t range = attempt % 2 == 0 ? 400 : whole_.size() - sizeof(recording::FileHeader);
    damaged[sizeof(recording::FileHeader) + random() % range] ^= 1;
    const trace::FileInfo file_info = read_as(damaged).file_info;
    EXPECT_GT(file_info.damaged_bytes + file_info.damaged_chunks, 0U);
  }
}

TEST_F(Damage, ABlockOfAnUnknownKindIsSkipped) {
  std::string extended = whole_.substr(0, sizeof(recording::FileHeader));
  recording::append_block(extended, static_cast<recording::BlockKind>(999), "summary", "payload");
  const Seen seen = read_as(extended + whole_.substr(sizeof(recording::FileHeader)));
  EXPECT_EQ(seen.spans.size(), kSpans);
  EXPECT_EQ(seen.file_info.damaged_bytes, 0U);
}

TEST_F(RecordingTest, ARecordOfAnUnknownKindIsSkipped) {
  start();
  {
    const Operator op("op");
    recording::gate::with_writer([](recording::SpanWriter& writer, uint32_t /*epoch*/) {
      ASSERT_TRUE(writer.chunks().reserve(8, recording::read_ticks(), {}));
      writer.chunks().put_bytes(static_cast<recording::RecordKind>(0xff), std::string(20, '\x02'));
      writer.chunks().put(static_cast<recording::RecordKind>(0x7f), 0, {0x03});
    });
    run_operators("child", 1);
  }
  const Seen seen = stop();
  EXPECT_EQ(seen.only("child").parent, "op");
  EXPECT_FALSE(seen.only("op").cut);
}

}  // namespace
}  // namespace opscope::tests
