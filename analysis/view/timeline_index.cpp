#include "analysis/view/timeline_index.hpp"

#include <cerrno>
#include <functional>
#include <limits>
#include <tuple>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace index_file {
namespace {

// The directory at the end of the file is read only by the build that wrote it, so it holds plain memory.
struct Writing {
  static constexpr bool kReads = false;
  std::string bytes;

  void raw(void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
  template <typename List>
  void size_of(List& list) {
    size_t size = list.size();
    raw(&size, sizeof size);
  }
};

struct Reading {
  static constexpr bool kReads = true;
  std::string_view bytes;

  void raw(void* data, size_t size) {
    if (size > bytes.size()) throw Failure("the index is cut short");
    bytes.remove_prefix(bytes.copy(static_cast<char*>(data), size));
  }
  template <typename List>
  void size_of(List& list) {
    size_t size = 0;
    raw(&size, sizeof size);
    if (size > bytes.size()) throw Failure("the index is damaged");
    list.resize(size);
  }
};

template <typename Archive, typename... Plain>
void plain(Archive& archive, Plain&... values) {
  (archive.raw(&values, sizeof values), ...);
}

template <typename Archive, typename List>
void plain_list(Archive& archive, List& list) {
  archive.size_of(list);
  archive.raw(list.data(), list.size() * sizeof(typename List::value_type));
}

// Sorts matches by their ends. An inner span comes before the span around it.
auto order_of(const PlacedBlock& placed) {
  return std::tuple(placed.block.end_ns, placed.track, -int64_t{placed.block.depth}, placed.block.begin_ns);
}

bool holds_words(std::string_view text, std::string_view words) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  for (size_t at = text.find(words); at != std::string_view::npos; at = text.find(words, at + 1)) {
    const size_t end = at + words.size();
    if (words.empty() || end == text.size() || !is_digit(words.back()) || !is_digit(text[end])) return true;
  }
  return false;
}

bool names_step(std::string_view name, std::string_view words) {
  return words == name || (words.starts_with("step ") && name.ends_with(words.substr(words.find(' '))));
}

}  // namespace
}  // namespace index_file

template <typename Archive>
void TimelineIndex::transfer(Archive& archive) {
  using index_file::plain;
  using index_file::plain_list;
  plain(archive, extent);
  for (std::vector<std::string>* list : {&processes, &warnings}) {
    archive.size_of(*list);
    for (std::string& text : *list) plain_list(archive, text);
  }
  archive.size_of(tracks);
  for (IndexedTrack& one : tracks) {
    plain(archive, one.process, one.has_steps, one.track.index, one.track.tid, one.track.lane, one.track.kind);
    plain_list(archive, one.track.name);
    archive.size_of(one.levels);
    for (std::vector<Tile>& level : one.levels) plain_list(archive, level);
  }
  plain_list(archive, labels);
  for (uint32_t label = 0; label < labels.size(); ++label) {
    std::string text(Archive::kReads ? "" : texts[label]);
    plain_list(archive, text);
    if (Archive::kReads) texts.intern(text, label);
  }
}

TimelineIndex TimelineIndex::load(File file) {
  const uint64_t size = file.size();
  uint64_t start = 0;
  if (size < sizeof start || !file.read_at(size - sizeof start, &start, sizeof start) || start > size)
    throw Failure("the index is cut short");
  std::string directory(size - start, '\0');
  if (!file.read_at(start, directory.data(), directory.size())) throw Failure("the index is cut short");
  TimelineIndex index(std::move(file));
  index_file::Reading archive{directory};
  index.transfer(archive);
  if (archive.bytes.size() != sizeof start) throw Failure("the index is damaged");
  return index;
}

void TimelineIndex::write(std::string_view bytes) {
  if (!file_.write_at(size_, bytes)) {
    throw Failure("cannot write the timeline's index: {}; set OPSCOPE_CACHE and TMPDIR to a folder with more room",
                  describe_errno(errno));
  }
  size_ += bytes.size();
}

Tile::Bytes TimelineIndex::append(std::span<const Block> blocks) {
  const std::string bytes = encode_blocks(blocks);
  write(bytes);
  return {size_ - bytes.size(), bytes.size()};
}

void TimelineIndex::finish() {
  index_file::Writing archive;
  transfer(archive);
  index_file::plain(archive, size_);
  write(archive.bytes);
}

void TimelineIndex::read(Tile::Bytes bytes, std::vector<Block>& blocks) const {
  std::string encoded(bytes.size, '\0');
  if (!file_.read_at(bytes.offset, encoded.data(), encoded.size()))
    throw Failure("cannot read the timeline's index: {}; start opscope view again", describe_errno(errno));
  decode_blocks(encoded, blocks);
  if (std::ranges::any_of(blocks, [&](const Block& block) { return block.label >= labels.size(); }))
    throw Failure("the timeline's index is damaged; delete the folder `views` in opscope's cache");
}

std::vector<Block> TimelineIndex::picture(size_t track, const trace::Window& window, int64_t resolution_ns) const {
  const auto& levels = tracks[track].levels;
  BlockMerger merger(resolution_ns, window.from_ns);
  std::vector<Block> blocks;
  const std::function<void(size_t, size_t)> visit = [&](size_t level, size_t place) {
    const Tile& tile = levels[level][place];
    if (tile.to_ns < window.from_ns || tile.earliest_ns >= window.to_ns) return;
    // Of a tile after the window, only the spans that begin before the tile matter, and its sketch has those.
    const bool takes_sketch = tile.resolution_ns() <= resolution_ns || tile.from_ns >= window.to_ns;
    if (!takes_sketch && level > 0) {
      const size_t end = std::min((place + 1) * Tile::kChildren, levels[level - 1].size());
      for (size_t child = place * Tile::kChildren; child < end; ++child) visit(level - 1, child);
      return;
    }
    read(takes_sketch ? tile.sketch : tile.spans, blocks);
    for (const Block& block : blocks) {
      if (block.end_ns >= window.from_ns && block.begin_ns < window.to_ns) merger.add(block);
    }
  };
  visit(levels.size() - 1, 0);
  return std::move(merger.merged());
}

Matches TimelineIndex::search(std::string_view words) const {
  const std::string wanted = lower_case(words);
  Matches matches;
  matches.labels.resize(labels.size());
  for (uint32_t id = 0; id < labels.size(); ++id) {
    const Label& label = labels[id];
    const bool is_match = label.is_step ? index_file::names_step(name_of(id), wanted)
                                        : index_file::holds_words(lower_case(name_of(id)), wanted) ||
                                              index_file::holds_words(lower_case(note_of(id)), wanted);
    if (label.count == 0 || !is_match) continue;
    matches.labels[id] = true;
    matches.count += label.count;
    matches.total_ns += label.total_ns;
    if (!matches.longest || label.longest.block.length_ns() > matches.longest->block.length_ns())
      matches.longest = label.longest;
  }
  return matches;
}

std::optional<PlacedBlock> TimelineIndex::next_match(const Matches& matches, const PlacedBlock& from,
                                                     bool backward) const {
  if (matches.count == 0) return std::nullopt;
  Tile::LabelMask wanted{};
  for (uint32_t label = 0; label < labels.size(); ++label) {
    if (matches.labels[label]) Tile::mark(wanted, label);
  }
  const auto precedes = [&](const auto& a, const auto& b) { return backward ? b < a : a < b; };
  std::vector<Block> blocks;
  const auto find_after = [&](const PlacedBlock& start) {
    std::optional<PlacedBlock> best;
    for (size_t track = 0; track < tracks.size(); ++track) {
      const std::vector<Tile>& tiles = tracks[track].levels.front();
      for (size_t at = 0; at < tiles.size(); ++at) {
        const Tile& tile = tiles[backward ? tiles.size() - 1 - at : at];
        if (best && precedes(best->block.end_ns, backward ? tile.to_ns : tile.from_ns)) break;
        if (precedes(backward ? tile.from_ns : tile.to_ns, start.block.end_ns) ||
            std::ranges::equal(tile.labels, wanted, [](uint64_t has, uint64_t wants) { return (has & wants) == 0; }))
          continue;
        read(tile.spans, blocks);
        for (const Block& block : blocks) {
          if (!matches.labels[block.label]) continue;
          const auto order = index_file::order_of({track, block});
          if (precedes(index_file::order_of(start), order) && (!best || precedes(order, index_file::order_of(*best))))
            best = PlacedBlock{track, block};
        }
      }
    }
    return best;
  };
  if (const auto found = find_after(from)) return found;
  PlacedBlock edge;
  edge.block.end_ns = backward ? trace::Window::kNoEnd : std::numeric_limits<int64_t>::min();
  return find_after(edge);
}

}  // namespace opscope::analysis
