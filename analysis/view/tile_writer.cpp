#include "analysis/view/tile_writer.hpp"

#include <utility>

namespace opscope::analysis {
namespace tile_writer {
namespace {

constexpr size_t kBatchBlocks = 16 * Tile::kSpans;
constexpr size_t kMaxUnsketchedBlocks = 128;

}  // namespace
}  // namespace tile_writer

void TileWriter::add(size_t track, std::vector<Block>& blocks) {
  filling_blocks_ += blocks.size();
  filling_.emplace_back(track, std::exchange(blocks, {}));
  if (!emptied_.empty() && filling_.back().second.size() == Tile::kSpans) {
    blocks = std::move(emptied_.back().second);
    emptied_.pop_back();
  }
  if (filling_blocks_ >= tile_writer::kBatchBlocks) hand_over();
}

void TileWriter::hand_over() {
  if (writing_.valid()) emptied_ = writing_.get();
  filling_blocks_ = 0;
  writing_ = std::async(std::launch::async, [this, batch = std::exchange(filling_, {})]() mutable {
    for (auto& [track, blocks] : batch) {
      tiles_[track].push_back(write_tile(blocks));
      blocks.clear();
    }
    return std::move(batch);
  });
}

void TileWriter::finish_tracks() {
  hand_over();
  writing_.get();
  for (auto& [track, tiles] : std::exchange(tiles_, {})) {
    for (const Tile& tile : tiles) index_.extent.cover(tile.earliest_ns, tile.to_ns);
    std::vector<std::vector<Tile>>& levels = index_.tracks[track].levels;
    levels.push_back(std::move(tiles));
    while (levels.back().size() > 1) levels.push_back(write_larger_tiles(levels.back()));
  }
}

Tile TileWriter::write_tile(std::span<const Block> blocks) {
  Tile tile;
  tile.from_ns = tile.earliest_ns = trace::Window::kNoEnd;
  for (const Block& block : blocks) {
    tile.from_ns = std::min(tile.from_ns, block.end_ns);
    tile.to_ns = std::max(tile.to_ns, block.end_ns);
    tile.earliest_ns = std::min(tile.earliest_ns, block.begin_ns);
    Tile::mark(tile.labels, block.label);
  }
  tile.sketch = tile.spans = index_.append(blocks);
  if (blocks.size() > tile_writer::kMaxUnsketchedBlocks) {
    BlockMerger merger(tile.resolution_ns(), tile.from_ns);
    for (const Block& block : blocks) merger.add(block);
    tile.sketch = index_.append(merger.merged());
  }
  return tile;
}

std::vector<Tile> TileWriter::write_larger_tiles(std::span<const Tile> tiles) {
  std::vector<Tile> larger;
  std::vector<Block> blocks;
  while (!tiles.empty()) {
    const auto children = tiles.first(std::min(tiles.size(), Tile::kChildren));
    tiles = tiles.subspan(children.size());
    Tile& tile = larger.emplace_back(children.front());
    for (const Tile& child : children) {
      tile.from_ns = std::min(tile.from_ns, child.from_ns);
      tile.to_ns = std::max(tile.to_ns, child.to_ns);
      tile.earliest_ns = std::min(tile.earliest_ns, child.earliest_ns);
    }
    BlockMerger merger(tile.resolution_ns(), tile.from_ns);
    for (const Tile& child : children) {
      index_.read(child.sketch, blocks);
      for (const Block& block : blocks) merger.add(block);
    }
    tile.sketch = index_.append(merger.merged());
  }
  return larger;
}

}  // namespace opscope::analysis
