// The union of many stretches of time, in bounded memory. Use it from one thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace opscope {

// It is exact up to a hundred thousand separate stretches. Beyond that, near ones are joined, and keep their sum.
class IntervalSet {
 public:
  void add(int64_t begin_ns, int64_t end_ns);
  // Must come between the last add() and the questions below.
  void close();

  bool empty() const { return pieces_.empty(); }
  double total_ns() const { return before_ns_.back(); }
  double within_ns(int64_t begin_ns, int64_t end_ns) const;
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
