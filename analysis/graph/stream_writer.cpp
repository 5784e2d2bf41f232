#include "analysis/graph/stream_writer.hpp"

#include <algorithm>
#include <utility>

namespace opscope::analysis {
namespace {

constexpr size_t kMaxWorkInAttention = 12;

}  // namespace

void StreamWriter::add(uint32_t lane, const KernelTraits& traits, WorkItem item) {
  tape_.lanes.resize(std::max<size_t>(tape_.lanes.size(), lane + 1));
  tape_.has_launches |= item.tid != 0;
  const auto tag_if = [](bool holds, Place::Tag tag) { return holds ? tag : 0; };
  item.tags = static_cast<uint16_t>(tag_if(traits.is_plain_float32, Place::kPlainFloat32) |
                                    tag_if(traits.converts_layout, Place::kConvertsLayout) |
                                    tag_if(traits.is_pageable_copy, Place::kPageableCopy));
  if (lane != 0) return tape_.lanes[lane].add(store_, item);
  if (std::exchange(follows_fusible_, traits.is_fusible) && traits.is_fusible) item.tags |= Place::kFollowsElementWise;

  const bool is_product = traits.kind == KernelClass::kMatrixProduct;
  const bool may_lie_between = traits.is_softmax || traits.is_fusible || traits.kind == KernelClass::kCopy;
  if (follows_product_ && may_lie_between && between_.size() < kMaxWorkInAttention) {
    has_softmax_ |= traits.is_softmax;
    return between_.push_back(item);
  }
  flush(is_product && has_softmax_);
  follows_product_ = is_product;
  tape_.lanes[0].add(store_, item);
}

void StreamWriter::flush(bool is_attention) {
  for (WorkItem& item : between_) {
    if (is_attention)
      item.tags = static_cast<uint16_t>((item.tags & ~Place::kFollowsElementWise) | Place::kBetweenAttentionProducts);
    tape_.lanes[0].add(store_, item);
  }
  between_.clear();
  has_softmax_ = false;
}

StreamTape StreamWriter::finish() {
  flush(false);
  return std::move(tape_);
}

}  // namespace opscope::analysis
