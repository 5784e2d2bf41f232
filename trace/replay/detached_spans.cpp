#include "trace/replay/detached_spans.hpp"

#include <algorithm>

namespace opscope::trace {

using recording::RecordKind;

DetachedSpans::DetachedSpans(recording::Reader& reader) {
  for (const auto& [number, thread] : reader.contents().threads) {
    for (const recording::ChunkPlace& place : thread.chunks) {
      const auto* chunk = (place.flags & recording::kHasDetached) != 0 ? reader.read_chunk(place) : nullptr;
      if (chunk == nullptr) continue;
      for_each_record(*chunk, [this](const recording::Record& record) {
        if (record.kind != RecordKind::kDetach && record.kind != RecordKind::kEndDetached) return;
        // Most spans have both a detach and an end record, so merging the two before the vector grows halves the
        // memory.
        if (entries_.size() == entries_.capacity()) {
          compact();
          entries_.reserve(entries_.size() * 3 / 2 + 1024);
        }
        entries_.push_back({record.payload[0], record.kind == RecordKind::kDetach ? 0 : record.ticks});
      });
    }
  }
  compact();
}

void DetachedSpans::compact() {
  std::sort(entries_.begin(), entries_.end(),
            [](const Entry& a, const Entry& b) { return a.key != b.key ? a.key < b.key : a.end > b.end; });
  const auto same_span = [](const Entry& a, const Entry& b) { return a.key == b.key; };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), same_span), entries_.end());
}

const DetachedSpans::Entry* DetachedSpans::find(recording::Key key) const {
  const auto found = std::lower_bound(entries_.begin(), entries_.end(), key,
                                      [](const Entry& entry, recording::Key value) { return entry.key < value; });
  return found != entries_.end() && found->key == key ? &*found : nullptr;
}

}  // namespace opscope::trace
