// Tells from the name of a piece of device work what kind of work it is, and makes the name readable. The name may be a
// kernel's, a copy's or, with the events tracer, an operator's.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/activity.hpp"

namespace opscope::analysis {

enum class KernelClass : uint8_t {
  kMatrixProduct,
  kConvolution,
  kAttention,
  kElementWise,
  kReduction,
  kCopy,
  kCommunication,
  kOther,
};

// The keys in JSON, and the words in text.
inline constexpr std::array<std::string_view, 8> kKernelClassKeys{
    "matrix_product", "convolution", "attention", "element_wise", "reduction", "copy", "communication", "other"};
inline constexpr std::array<std::string_view, 8> kKernelClassWords{
    "matrix products", "convolutions", "attention", "element-wise", "reductions", "copies", "communication", "other"};

struct KernelTraits {
  KernelClass kind = KernelClass::kOther;
  bool is_plain_float32 = false;  // A float32 product or convolution that does not use tensor cores.
  bool is_fusible = false;        // One element-wise operator on its own, which a compiler has not fused.
  bool is_softmax = false;
  bool converts_layout = false;
  bool is_pageable_copy = false;
};

// `activity` is what activity_of() gives for the name.
KernelTraits traits_of_kernel(std::string_view name, Activity activity);

// Leaves out namespaces, template arguments and parameters. For a kernel that many operators share, it adds the
// function that the kernel applies, as in "elementwise: add".
std::string short_kernel_name(std::string_view name);

}  // namespace opscope::analysis
