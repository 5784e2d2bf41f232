#include <gtest/gtest.h>
#include <zstd.h>

#include <random>

#include "recording/format/checksum.hpp"
#include "recording/format/chunk_codec.hpp"

namespace opscope::tests {
namespace {

TEST(Checksum, GivesThePublishedCheckValueOfCrc32WholeOrInPieces) {
  constexpr uint32_t kCheckValue = 0xcbf43926;
  EXPECT_EQ(recording::crc_of("123456789"), kCheckValue);
  EXPECT_EQ(recording::crc_of("6789", recording::crc_of("12345")), kCheckValue);
  EXPECT_EQ(recording::crc_of({}, kCheckValue), kCheckValue);
}

// Each plane is zeros, noise, or zeros but for one byte.
void fill_planes(recording::Chunk& chunk, std::mt19937_64& random) {
  chunk.records = {};
  for (int plane = 0; plane < 8 && chunk.header.words > 0; ++plane) {
    const uint64_t sort = random() % 3;
    if (sort == 1) chunk.records[random() % chunk.header.words] |= uint64_t{1} << (8 * plane);
    for (size_t at = 0; sort == 2 && at < chunk.header.words; ++at)
      chunk.records[at] |= (random() % 256) << (8 * plane);
  }
}

TEST(ChunkCodec, WritesWhatZstdReadsAsTheManualsPlanesAndReadsItBack) {
  std::mt19937_64 random(2);
  const auto chunk = std::make_unique<recording::Chunk>();
  recording::ChunkEncoder encoder;
  recording::ChunkDecoder decoder;
  for (uint32_t round = 0; round < 120; ++round) {
    const uint32_t words = chunk->header.words = round < 100 ? round : uint32_t{recording::kChunkWords} + 100 - round;
    fill_planes(*chunk, random);
    std::string block;
    encoder.append_block(block, *chunk);
    const std::string payload = block.substr(sizeof(recording::BlockHeader) + sizeof(recording::ChunkHeader));

    std::string expected;
    for (int plane = 0; plane < 8; ++plane) {
      for (size_t at = 0; at < words; ++at) expected += static_cast<char>(chunk->records[at] >> (8 * plane));
    }
    std::string planes(expected.size(), '?');
    ASSERT_EQ(ZSTD_decompress(planes.data(), planes.size(), payload.data(), payload.size()), planes.size());
    ASSERT_EQ(planes, expected) << words;

    std::vector<recording::Word> records(words);
    ASSERT_TRUE(decoder.decode(payload, records));
    ASSERT_TRUE(std::equal(records.begin(), records.end(), chunk->records.begin())) << words;
  }
}

}  // namespace
}  // namespace opscope::tests
