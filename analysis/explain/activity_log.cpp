#include "analysis/explain/activity_log.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

namespace opscope::analysis {
namespace {

constexpr size_t kLogBlockBytes = 16 << 10;

constexpr size_t kMaxChangeBytes = 16;
constexpr unsigned kActivityBits = 5;
static_assert(kActivities <= 1 << kActivityBits);

char* put_log_number(char* out, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *out++ = static_cast<char>(number | 0x80);
  *out++ = static_cast<char>(number);
  return out;
}

using NextChange = std::pair<int64_t, size_t>;  // Its time and its track.

// Replaces the top of the heap and returns the old top. This is half the work of a pop and a push, and it runs for
// nearly every change, because tracks take turns.
NextChange replace_earliest(std::vector<NextChange>& heap, NextChange later) {
  const NextChange earliest = heap.front();
  size_t at = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * at + 1) {
    if (child + 1 < heap.size() && heap[child + 1] < heap[child]) ++child;
    if (later < heap[child]) break;
    heap[std::exchange(at, child)] = heap[child];
  }
  heap[at] = later;
  return earliest;
}

}  // namespace

class ActivityLog::Cursor {
 public:
  Cursor(const Changes& changes, const TapeStore& store) : changes_(changes), store_(store) {}

  // Moves to the next change, if there is one.
  bool next() {
    if (at_ == bytes_.size() && !load()) return false;
    ns = static_cast<int64_t>(static_cast<uint64_t>(ns) + take_number());
    const auto packed = static_cast<uint32_t>(take_number());
    before = after;
    // Written with one store, because the processor stalls when it loads a value that it has just stored in parts.
    static_assert(offsetof(TrackState, label) == 2 && std::endian::native == std::endian::little);
    after = std::bit_cast<TrackState>(packed >> kActivityBits << 16 | packed % (1 << kActivityBits));
    return true;
  }

  int64_t ns = 0;
  TrackState before;
  TrackState after;

 private:
  [[gnu::noinline]] bool load() {
    if (next_block_ > changes_.full.size()) return false;
    if (next_block_ == changes_.full.size()) {
      bytes_.assign(changes_.tail, 0, changes_.used);
    } else {
      bytes_.resize(changes_.full[next_block_].size);
      store_.load(changes_.full[next_block_], bytes_.data());
    }
    ++next_block_;
    at_ = 0;
    return !bytes_.empty();
  }

  uint64_t take_number() {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes_[at_++]);
      number |= (uint64_t{byte} & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
  }

  const Changes& changes_;
  const TapeStore& store_;
  std::string bytes_;
  size_t at_ = 0;
  size_t next_block_ = 0;
};

void ActivityLog::add(Changes& changes, int64_t ns, TrackState state) {
  if (changes.used > 0) ns = std::max(ns, changes.last_ns);
  if (changes.used + kMaxChangeBytes > changes.tail.size()) make_room(changes);
  const uint64_t delta_ns = static_cast<uint64_t>(ns) - static_cast<uint64_t>(std::exchange(changes.last_ns, ns));
  changes.last = state;
  char* const start = changes.tail.data();
  char* const middle = put_log_number(start + changes.used, delta_ns);
  changes.used = static_cast<size_t>(
      put_log_number(middle, size_t{state.label} << kActivityBits | static_cast<size_t>(state.activity)) - start);
}

void ActivityLog::make_room(Changes& changes) {
  if (changes.tail.size() < kLogBlockBytes)
    return changes.tail.resize(std::min(2 * changes.tail.size() + kMaxChangeBytes, kLogBlockBytes));
  changes.full.push_back(store_.store({changes.tail.data(), std::exchange(changes.used, 0)}));
}

[[gnu::flatten]] void ActivityLog::play(const Listener& listener) const {
  std::vector<NextChange> waiting;  // A heap, with the earliest first.
  std::vector<Cursor> cursors;
  cursors.reserve(tracks_.size());
  for (const Changes& changes : tracks_) {
    if (cursors.emplace_back(changes, store_).next()) waiting.emplace_back(cursors.back().ns, cursors.size() - 1);
  }
  std::make_heap(waiting.begin(), waiting.end(), std::greater());
  while (!waiting.empty()) {
    std::pop_heap(waiting.begin(), waiting.end(), std::greater());
    size_t track = waiting.back().second;
    waiting.pop_back();
    for (Cursor* cursor = &cursors[track];;) {
      listener(cursor->ns, track, cursor->before, cursor->after);
      if (!cursor->next()) break;
      if (waiting.empty() || cursor->ns <= waiting.front().first) continue;
      track = replace_earliest(waiting, {cursor->ns, track}).second;
      cursor = &cursors[track];
    }
  }
}

}  // namespace opscope::analysis
