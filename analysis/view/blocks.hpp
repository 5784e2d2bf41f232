// What the viewer draws: a block is one span, or several neighbouring spans that are each too short to see.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::analysis {

inline constexpr uint32_t kMaxViewDepth = 1024;

struct Block {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t launch_ns = 0;
  uint64_t count = 1;
  uint32_t label = 0;  // Of the longest span.
  uint32_t depth = 0;
  uint32_t launch_tid = 0;  // Not 0 for device work whose launch is known.

  int64_t length_ns() const { return end_ns - begin_ns; }
};

// About six bytes for each block, if they are in the order of their ends.
std::string encode_blocks(std::span<const Block> blocks);
// Replaces the contents of `blocks`. Damaged bytes give wrong blocks, but none that is too deep.
void decode_blocks(std::string_view bytes, std::vector<Block>& blocks);

// Joins the blocks of each depth, so that a depth has at most two blocks for each `resolution_ns` of time. The blocks
// of one depth must arrive in time order.
class BlockMerger {
 public:
  // A block that begins before `kept_before_ns` is never joined.
  BlockMerger(int64_t resolution_ns, int64_t kept_before_ns)
      : resolution_ns_(resolution_ns), kept_before_ns_(kept_before_ns) {}

  void add(const Block& block) {
    if (block.depth >= groups_.size()) groups_.resize(block.depth + 1);
    Group& group = groups_[block.depth];
    if (group.is_open && block.end_ns - merged_[group.place].begin_ns <= resolution_ns_) {
      Block& joined = merged_[group.place];
      joined.end_ns = block.end_ns;
      joined.count += block.count;
      joined.launch_tid = 0;
      if (block.length_ns() > group.longest_ns) joined.label = block.label;
      group.longest_ns = std::max(group.longest_ns, block.length_ns());
      return;
    }
    group = {merged_.size(), block.length_ns(), block.begin_ns >= kept_before_ns_};
    merged_.push_back(block);
  }

  std::vector<Block>& merged() { return merged_; }

 private:
  struct Group {
    size_t place = 0;
    int64_t longest_ns = 0;
    bool is_open = false;
  };

  const int64_t resolution_ns_;
  const int64_t kept_before_ns_;
  std::vector<Group> groups_;
  std::vector<Block> merged_;
};

}  // namespace opscope::analysis
