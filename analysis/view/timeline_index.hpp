// Every span of a trace in one file, arranged so that a picture of any stretch costs about the same, however long the
// trace is.
//
// A track's spans are cut into tiles of 4,096, in the order of their ends. Each tile also has a sketch: its blocks at a
// resolution of 1/64 of its time. Eight tiles make a larger tile with a sketch of its own, and so on, up to one tile
// for the track. A picture takes the largest tiles whose sketch is fine enough, and the spans themselves where none is.
// So it reads a bounded number of tiles, even if the spans come in bursts.
//
// index_builder.hpp writes the file. Any thread may call the const methods.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "analysis/view/blocks.hpp"
#include "base/file.hpp"
#include "base/interner.hpp"
#include "trace/model/events.hpp"
#include "trace/model/window.hpp"

namespace opscope::analysis {

struct Tile {
  static constexpr size_t kSpans = 4096;
  static constexpr size_t kChildren = 8;
  static constexpr int64_t kSketchParts = 64;

  struct Bytes {
    uint64_t offset = 0;
    uint64_t size = 0;
  };
  // Has bit `label % 256` set for each label in the tile.
  using LabelMask = std::array<uint64_t, 4>;
  static void mark(LabelMask& mask, uint32_t label) { mask[label / 64 % 4] |= uint64_t{1} << label % 64; }

  int64_t from_ns = 0;  // Its spans end between these two times.
  int64_t to_ns = 0;
  int64_t earliest_ns = 0;  // The first begin. The sketch has each span that begins before `from_ns` on its own.
  Bytes sketch;
  Bytes spans;  // Only in the smallest tiles, like the mask.
  LabelMask labels{};

  int64_t resolution_ns() const { return (to_ns - from_ns) / kSketchParts; }
};

struct IndexedTrack {
  uint32_t process = 0;
  bool has_steps = false;  // Its spans are the process's steps or requests.
  trace::Track track;
  std::vector<std::vector<Tile>> levels;  // The smallest tiles first. The last level has one.
};

struct PlacedBlock {
  uint64_t track = 0;  // An index into TimelineIndex::tracks.
  Block block;
};

// What the spans with one name and one note have in common. The note has the module, or a scope's arguments.
struct Label {
  static constexpr int32_t kLost = -1;
  static constexpr size_t kMaxPartBytes = 400;  // Of the name, and of the note.

  int32_t category = 0;  // A trace::Category, or kLost for a stretch in which records were lost.
  uint16_t name_size = 0;
  bool is_step = false;  // Its name is a word and a number, such as "request 41".
  uint64_t count = 0;
  uint64_t total_ns = 0;
  PlacedBlock longest;
};

struct Matches {
  uint64_t count = 0;
  uint64_t total_ns = 0;
  std::optional<PlacedBlock> longest;
  std::vector<bool> labels;
};

class TimelineIndex {
 public:
  explicit TimelineIndex(File file) : file_(std::move(file)) {}
  // Throws if the file is not a whole index.
  static TimelineIndex load(File file);

  // For the builder, which appends the tiles' bytes, fills in the members below, and then calls finish().
  Tile::Bytes append(std::span<const Block> blocks);
  void finish();

  void read(Tile::Bytes bytes, std::vector<Block>& blocks) const;
  // Returns the blocks that touch the window, at this resolution. Those of one depth are in time order.
  std::vector<Block> picture(size_t track, const trace::Window& window, int64_t resolution_ns) const;
  // Finds the labels whose name or note holds `words`, in any case of ASCII letters. A number at the end of `words`
  // must end there. A step repeats other spans, so it is found only by its whole name, or as "step N".
  Matches search(std::string_view words) const;
  // Returns the match that ends next after `from`, or last before it, and wraps around at the ends of the trace.
  std::optional<PlacedBlock> next_match(const Matches& matches, const PlacedBlock& from, bool backward) const;

  std::string_view name_of(uint32_t label) const { return texts[label].substr(0, labels[label].name_size); }
  std::string_view note_of(uint32_t label) const { return texts[label].substr(labels[label].name_size); }

  trace::Window extent = trace::Window::nothing();
  std::vector<std::string> processes;  // Their titles.
  std::vector<std::string> warnings;
  std::vector<IndexedTrack> tracks;
  std::vector<Label> labels;
  Interner texts;  // By label: the name, and then the note.

 private:
  void write(std::string_view bytes);
  template <typename Archive>
  void transfer(Archive& archive);

  File file_;
  uint64_t size_ = 0;
};

}  // namespace opscope::analysis
