// Turns a track's blocks into the tiles of a timeline index. It sketches, encodes and writes them on a second thread,
// while the caller reads on.
#pragma once

#include <future>
#include <map>
#include <vector>

#include "analysis/view/timeline_index.hpp"

namespace opscope::analysis {

class TileWriter {
 public:
  // Nothing else may append to the index between add() and finish_tracks().
  explicit TileWriter(TimelineIndex& index) : index_(index) {}

  // Makes the next tile of the index's track `track`, and leaves `blocks` empty.
  void add(size_t track, std::vector<Block>& blocks);
  // Gives each track that has got a tile its levels of tiles. Those tracks can get no more.
  void finish_tracks();

 private:
  using Batch = std::vector<std::pair<size_t, std::vector<Block>>>;

  void hand_over();
  Tile write_tile(std::span<const Block> blocks);
  std::vector<Tile> write_larger_tiles(std::span<const Tile> tiles);

  TimelineIndex& index_;
  Batch filling_;
  size_t filling_blocks_ = 0;
  Batch emptied_;                              // Its buffers are used again.
  std::map<size_t, std::vector<Tile>> tiles_;  // By track. Only the second thread uses it while that runs.
  std::future<Batch> writing_;                 // Last, because its destructor waits for the thread.
};

}  // namespace opscope::analysis
