// Puts a stream's work on tapes, and tags the work that could be avoided, some of which shows only in its neighbours.
#pragma once

#include <vector>

#include "analysis/graph/timeline.hpp"

namespace opscope::analysis {

class StreamWriter {
 public:
  StreamWriter(TapeStore& store, const trace::Track& track) : store_(store), tape_{track.device, track.stream} {}

  void add(uint32_t lane, const KernelTraits& traits, WorkItem item);
  StreamTape finish();

 private:
  void flush(bool is_attention);

  TapeStore& store_;
  StreamTape tape_;
  bool follows_fusible_ = false;
  // Attention that is not fused is a product, a softmax among element-wise work, and another product. These hold the
  // work of the first lane since a product, while it may still turn out to be that.
  bool follows_product_ = false;
  bool has_softmax_ = false;
  std::vector<WorkItem> between_;
};

}  // namespace opscope::analysis
