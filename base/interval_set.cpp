#include "base/interval_set.hpp"

#include <algorithm>

namespace opscope {
namespace {

constexpr size_t kMaxCoverPieces = 100'000;

}  // namespace

void IntervalSet::add(int64_t begin_ns, int64_t end_ns) {
  if (end_ns <= begin_ns) return;
  pieces_.push_back({begin_ns, end_ns, static_cast<double>(end_ns - begin_ns)});
  if (pieces_.size() < 2 * kMaxCoverPieces) return;
  for (join(); pieces_.size() > kMaxCoverPieces; join()) joined_gap_ns_ = 2 * joined_gap_ns_ + 1000;
}

void IntervalSet::join() {
  const auto is_earlier = [](const Piece& a, const Piece& b) { return a.begin_ns < b.begin_ns; };
  if (!std::is_sorted(pieces_.begin(), pieces_.end(), is_earlier))
    std::stable_sort(pieces_.begin(), pieces_.end(), is_earlier);
  size_t kept = 0;
  for (const Piece& piece : pieces_) {
    if (kept == 0 || piece.begin_ns - pieces_[kept - 1].end_ns > joined_gap_ns_) {
      pieces_[kept++] = piece;
      continue;
    }
    Piece& last = pieces_[kept - 1];
    last.end_ns = std::max(last.end_ns, piece.end_ns);
    last.covered_ns = std::min(last.covered_ns + piece.covered_ns, static_cast<double>(last.end_ns - last.begin_ns));
  }
  pieces_.resize(kept);
}

void IntervalSet::close() {
  join();
  before_ns_.resize(1);
  for (const Piece& piece : pieces_) before_ns_.push_back(before_ns_.back() + piece.covered_ns);
}

double IntervalSet::up_to_ns(int64_t ns) const {
  const auto piece = std::partition_point(pieces_.begin(), pieces_.end(), [&](auto& one) { return one.end_ns <= ns; });
  const double whole_ns = before_ns_[static_cast<size_t>(piece - pieces_.begin())];
  if (piece == pieces_.end() || ns <= piece->begin_ns) return whole_ns;
  return whole_ns + piece->covered_ns * static_cast<double>(ns - piece->begin_ns) /
                        static_cast<double>(piece->end_ns - piece->begin_ns);
}

double IntervalSet::within_ns(int64_t begin_ns, int64_t end_ns) const {
  return std::max(0.0, up_to_ns(end_ns) - up_to_ns(begin_ns));
}

double IntervalSet::shared_ns(const IntervalSet& other) const {
  double shared = 0;
  for (const Piece& piece : pieces_) {
    shared += other.within_ns(piece.begin_ns, piece.end_ns) * piece.covered_ns /
              static_cast<double>(piece.end_ns - piece.begin_ns);
  }
  return shared;
}

}  // namespace opscope
