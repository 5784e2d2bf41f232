#include "hooks/operators/direct/common_operators.hpp"

#include <algorithm>
#include <array>

namespace opscope::hooks {

bool is_common_operator(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {// Views
       "as_strided", "as_strided_", "view", "_unsafe_view", "reshape", "_reshape_alias", "t", "transpose_int",
       "permute", "expand", "slice_Tensor", "select_int", "narrow", "squeeze_dim", "squeeze_", "unsqueeze",
       "split_Tensor", "split_with_sizes", "chunk", "unbind_int", "flatten_using_ints", "alias", "detach", "detach_",
       "lift_fresh", "resolve_conj", "resolve_neg",
       // Allocations and copies
       "empty_memory_format", "empty_strided", "empty_like", "new_empty", "new_empty_strided", "resize_", "zeros",
       "zeros_like", "ones", "ones_like", "full", "arange", "arange_start", "arange_start_out", "fill__Scalar", "zero_",
       "copy_", "_to_copy", "to_dtype", "to_dtype_layout", "to_device", "clone", "contiguous", "cat", "stack",
       "index_Tensor", "index_select", "gather", "embedding", "item", "_local_scalar_dense", "is_nonzero",
       "result_type_Scalar",
       // Arithmetic
       "add_Tensor", "add__Tensor", "sub_Tensor", "mul_Tensor", "mul__Tensor", "mul_Scalar", "div_Tensor",
       "div__Tensor", "neg", "pow_Tensor_Scalar", "sqrt", "rsqrt", "tanh", "sigmoid", "eq_Scalar", "eq_Tensor",
       "where_self", "masked_fill__Scalar", "sum", "sum_dim_IntList", "mean_dim", "max", "any", "all", "argmax",
       "addcmul_", "addcdiv_", "lerp__Scalar",
       // Layers
       "linear", "matmul", "mm", "addmm", "bmm", "conv2d", "convolution", "_convolution", "layer_norm",
       "native_layer_norm", "batch_norm", "_batch_norm_impl_index", "native_batch_norm", "relu", "relu_", "clamp_min",
       "clamp_min_", "gelu", "silu", "softmax_int", "_softmax", "dropout", "scaled_dot_product_attention"});
  return std::ranges::find(kNames, name) != kNames.end();
}

}  // namespace opscope::hooks
