// The union of many time intervals, in bounded memory.
//
// It is exact up to 100,000 disjoint intervals. Beyond that, it merges neighbours into pieces that remember how much of
// their length is covered. The total is kept, and a query treats that time as spread evenly over the piece.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opscope {

// It is exact up to a hundred thousand separate stretches. Beyond that, near ones are joined, and keep their sum.
class IntervalSet {
 public:
  void add(int64_t begin_ns, int64_t end_ns);
  // Call this after the last add() and before the queries below.
  void close();

  bool empty() const { return pieces_.empty(); }
  double total_ns() const { return before_ns_.back(); }
  // Returns how much of this range the set covers.
  double within_ns(int64_t begin_ns, int64_t end_ns) const;
  // Returns how much time both sets cover.
  double shared_ns(const IntervalSet& other) const;

 private:
  struct Piece {
    int64_t begin_ns;
    int64_t end_ns;
    double covered_ns;
  };

  void join();
  double up_to_ns(int64_t ns) const;

  std::vector<Piece> pieces_;
  std::vector<double> before_ns_{0};
  int64_t joined_gap_ns_ = 0;
};

}  // namespace opscope
