#include "analysis/kernels/kernel_names.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>
#include <vector>

#include "analysis/wording.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxShortNameBytes = 64;
constexpr size_t kMaxMangledBytes = 2048;  // The demangler recurses.

struct KernelName {
  std::string function;
  std::vector<std::string> inner;  // The identifiers in its template arguments.
};

// For a name that is too long or was cut: its identifiers, with those after the first template's as the arguments.
std::string outline_of_mangled(std::string_view name) {
  std::string outline;
  for (size_t at = 0; (at = name.find_first_of("123456789", at)) != name.npos;) {
    size_t length = 0;
    at = static_cast<size_t>(std::from_chars(name.data() + at, name.data() + name.size(), length).ptr - name.data());
    outline.append(name.substr(at, length));
    at += std::min(length, name.size() - at);
    outline += name.substr(at).starts_with('I') && !mentions(outline, "<") ? "<" : " ";
  }
  return outline;
}

std::string demangled(std::string_view name) {
  std::string text(name);
  if (!name.starts_with("_Z")) return text;
  if (name.size() > kMaxMangledBytes) return outline_of_mangled(name);
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr),
                                                     free);
  return plain ? plain.get() : outline_of_mangled(name);
}

// The function is the last identifier before the parameters that lies in no brackets.
KernelName parse_kernel_name(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  const std::string text = demangled(name);
  const auto is_letter = [](char letter) { return std::isalnum(static_cast<uint8_t>(letter)) != 0 || letter == '_'; };
  KernelName parsed;
  int angles = 0;
  int parentheses = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (std::string_view(text).substr(at).starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (is_letter(text[at])) {
      const size_t first = at;
      while (at + 1 < text.size() && is_letter(text[at + 1])) ++at;
      if (angles == 0) parsed = {text.substr(first, at + 1 - first), {}};
      if (angles > 0 && parentheses == 0) parsed.inner.push_back(text.substr(first, at + 1 - first));
    } else if (text[at] == '(' && angles == 0) {
      break;
    } else {
      parentheses += (text[at] == '(' ? 1 : 0) - (text[at] == ')' ? 1 : 0);
      if (parentheses == 0) angles += (text[at] == '<' ? 1 : 0) - (text[at] == '>' ? 1 : 0);
    }
  }
  return parsed;
}

// Returns the operation in an identifier such as CUDAFunctor_add, MulFunctor or sqrt_kernel_cuda, or nothing.
std::string operation_in(std::string_view word) {
  if (word.starts_with("gpu_") || word == "BinaryFunctor" || word.ends_with("UnaryFunctor")) return "";
  for (const std::string_view start : {"CUDAFunctorOnSelf_", "CUDAFunctorOnOther_", "CUDAFunctor_", "launch_"}) {
    if (word.starts_with(start)) return std::string(word.substr(start.size()));
  }
  for (const std::string_view end : {"_cuda_kernel", "_kernel_cuda", "_kernel_impl", "_kernel", "CUDAKernelImpl",
                                     "KernelImpl", "Functor", "_functor", "Ops"}) {
    if (word.ends_with(end)) return lower_case(word.substr(0, word.size() - end.size()));
  }
  return "";
}

std::string shorten(const KernelName& name) {
  const std::string& function = name.function;
  const char* family = mentions(function, "elementwise_kernel")  ? "elementwise"
                       : function == "reduce_kernel"             ? "reduce"
                       : function == "multi_tensor_apply_kernel" ? "foreach"
                                                                 : nullptr;
  for (const std::string& word : name.inner) {
    if (const std::string operation = family != nullptr ? operation_in(word) : ""; !operation.empty())
      return family + (": " + operation);
    // CUTLASS and Composable Kernel pass the real kernel to a launcher as a template argument.
    const bool is_launcher = function.starts_with("Kernel") || function == "device_kernel" || function == "kentry";
    if (is_launcher && (word.starts_with("cutlass_") || std::isupper(static_cast<uint8_t>(word[0])) != 0)) return word;
  }
  // The names of AMD's matrix products list a hundred settings. The tile's size is the one that tells them apart.
  if (const size_t tile = function.find("_MT"); function.starts_with("Cijk_") && tile != std::string::npos)
    return "Cijk" + function.substr(tile, function.find('_', tile + 1) - tile);
  return function;
}

KernelClass class_of_compute(std::string_view name) {
  const auto has = [&](std::initializer_list<std::string_view> parts) { return mentions_any(name, parts); };
  if (name.starts_with("triton_poi") || has({"elementwise", "foreach", "multi_tensor_apply"}))
    return has({"direct_copy"}) ? KernelClass::kCopy : KernelClass::kElementWise;
  if (name.starts_with("triton_red") || name.starts_with("triton_per")) return KernelClass::kReduction;
  if (has({"attention", "attn", "fmha", "flash_fwd", "flash_bwd", "flashinfer::batch", "sdpa"}))
    return KernelClass::kAttention;
  if (has({"nchwtonhwc", "nhwctonchw", "transpose_", "batched_transpose", "catarray", "aten::cat", "tensortransform"}))
    return KernelClass::kCopy;
  if (has({"convol", "conv1d", "conv2d", "conv3d", "conv_", "scudnn", "hcudnn", "4cudnn", "8cudnn", "6cudnn", "fprop",
           "dgrad", "wgrad", "winograd", "fft1d_", "fft2d_"}))
    return KernelClass::kConvolution;
  if (has({"gemm", "gemv", "matmul", "cijk_", "nvjet", "bmm", "addmm", "aten::mm", "_scaled_mm", "aten::linear",
           "splitkreduce", "triton_tem"}))
    return KernelClass::kMatrixProduct;
  if (has({"reduce", "softmax", "norm", "bn_fw", "bn_bw", "pool", "moments", "nll_loss", "aten::sum", "aten::mean",
           "aten::max", "aten::argmax"}) &&
      !has({"pooled_emb"}))
    return KernelClass::kReduction;
  return has({"dropout",    "act_and_mul",   "rotary",      "aten::add",         "aten::sub",
              "aten::mul",  "aten::div",     "aten::relu",  "aten::gelu",        "aten::silu",
              "aten::tanh", "aten::sigmoid", "aten::exp",   "aten::sqrt",        "aten::pow",
              "aten::neg",  "aten::clamp",   "aten::where", "aten::masked_fill", "aten::threshold"})
             ? KernelClass::kElementWise
             : KernelClass::kOther;
}

// Tensor-core kernels name their instruction's shape or type. cuDNN's older ones have only `float` as an argument.
bool is_plain_float32(std::string_view name, const KernelName& parsed) {
  if (mentions_any(name, {"tf32", "tensorop", "s884", "s1688", "s16816", "h884", "h1688", "wmma", "gemv"}))
    return false;
  if (mentions_any(name, {"half", "bf16", "bfloat", "f16"})) return false;
  return mentions_any(name, {"sgemm", "scudnn", "_ffma", "_simt"}) ||
         (mentions_any(name, {"dgrad", "wgrad"}) && !parsed.inner.empty() && parsed.inner.front() == "float");
}

}  // namespace

KernelTraits traits_of_kernel(std::string_view name, Activity activity) {
  if (activity == Activity::kDeviceCommunication) return {KernelClass::kCommunication};
  if (activity == Activity::kDeviceCopy)
    return {.kind = KernelClass::kCopy, .is_pageable_copy = mentions(name, "Pageable")};
  const KernelName parsed = parse_kernel_name(name);
  const bool is_operator = name.starts_with("aten::");
  const std::string plain = lower_case(is_operator ? std::string(name) : shorten(parsed));
  KernelTraits traits{class_of_compute(plain)};
  traits.is_plain_float32 = traits.kind <= KernelClass::kConvolution && is_plain_float32(plain, parsed);
  traits.is_fusible = traits.kind == KernelClass::kElementWise && !mentions_any(plain, {"triton", "foreach", "multi_"});
  traits.is_softmax = mentions(plain, "softmax") && !plain.starts_with("triton");
  traits.converts_layout = mentions_any(plain, {"nchwtonhwc", "nhwctonchw", "batched_transpose", "tensortransform"});
  return traits;
}

std::string short_kernel_name(std::string_view name) {
  const bool is_plain = name.starts_with("Mem") || (name.find_first_of("<(") == name.npos && mentions(name, "::"));
  const std::string brief = is_plain ? "" : shorten(parse_kernel_name(name));
  const bool is_whole = brief.empty() || (name.find_first_of("<(") == name.npos && mentions(name, " "));
  return shortened(is_whole ? name : brief, kMaxShortNameBytes);
}

}  // namespace opscope::analysis
