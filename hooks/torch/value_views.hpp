// Turns an operator's arguments and results into plain data, and hashes that data. It reads only the fields that a
// tensor has stored, because the usual accessors can throw, call into a Python subclass, or add a guard to a graph that
// is being compiled.
#pragma once

#include <ATen/core/ivalue.h>

#include <cstring>

#include "shapes_abi.hpp"

namespace opscope::hooks::value_views {

using Kind = ValueView::Kind;

// Gives access to TensorImpl's protected members. It is never instantiated.
struct TensorFields : c10::TensorImpl {
  static const auto& dimensions(const TensorImpl& tensor) { return tensor.*&TensorFields::sizes_and_strides_; }
  static const auto& place(const TensorImpl& tensor) { return tensor.*&TensorFields::device_opt_; }
  static bool overrides(const TensorImpl& tensor, SizesStridesPolicy what) {
    return (tensor.*&TensorFields::matches_policy)(what);
  }
};

// A SymInt holds either its number or a tagged pointer, which reads as a negative number.
inline const int64_t* as_numbers(c10::SymIntArrayRef numbers) {
  static_assert(sizeof(c10::SymInt) == sizeof(int64_t));
  return reinterpret_cast<const int64_t*>(numbers.data());
}

inline void correct_dimensions(const c10::TensorImpl& tensor, ValueView& view) {
  if (tensor.has_symbolic_sizes_strides()) {
    const c10::SymIntArrayRef sizes = tensor.sym_sizes_default();
    const c10::SymIntArrayRef strides = tensor.sym_strides_default();
    view.rank = sizes.size();
    view.sizes = as_numbers(sizes);
    view.strides = strides.size() == sizes.size() ? as_numbers(strides) : nullptr;
  } else if (!tensor.key_set().has(c10::DispatchKey::Functionalize)) {  // That wrapper's stored sizes are correct.
    view.strides = nullptr;
    if (TensorFields::overrides(tensor, c10::TensorImpl::SizesStridesPolicy::CustomSizes)) view.sizes = nullptr;
  }
}

inline void view_tensor(const c10::TensorImpl& tensor, ValueView& view) {
  const auto& device = TensorFields::place(tensor);
  if (!device.has_value()) return;  // It is undefined.
  view.kind = Kind::kTensor;
  caffe2::TypeMeta dtype = tensor.dtype();
  view.dtype = dtype.isScalarType() ? static_cast<int8_t>(dtype.toScalarType()) : int8_t{-1};
  view.device_type = static_cast<int8_t>(device->type());
  view.device_index = device->index();  // NOLINT(bugprone-signed-char-misuse): it is a number.
  const auto& dimensions = TensorFields::dimensions(tensor);
  view.rank = dimensions.size();
  view.sizes = dimensions.sizes_data();
  view.strides = tensor.is_sparse() ? nullptr : dimensions.strides_data();
  if (TensorFields::overrides(tensor, c10::TensorImpl::SizesStridesPolicy::CustomStrides))
    correct_dimensions(tensor, view);
}

inline void view_list(const c10::IValue& value, ValueView& view) {
  const c10::ArrayRef<c10::IValue> items = value.toListRef();
  view.items = {items.data(), items.size()};
  const bool starts_with_scalar = !items.empty() && items.front().isScalar();
  if (!starts_with_scalar && value.isTensorList()) {
    view.kind = Kind::kTensorList;
  } else if (starts_with_scalar || items.empty()) {
    view.kind = Kind::kScalarList;
  }
}

inline void view_rare_scalar(const c10::IValue& value, ValueView& view) {
  view.kind = Kind::kSymbolic;
  if (!value.isComplexDouble()) return;
  view.kind = Kind::kComplex;
  view.real = value.toComplexDouble().real();
  view.imaginary = value.toComplexDouble().imag();
}

// Only newer versions of torch box integers of 2^63 and more. The last argument selects this overload in those
// versions.
template <typename Boxed>
auto view_unsigned(const Boxed& value, ValueView& view, int /*preferred*/) -> decltype(void(value.toUInt())) {
  if (!value.isUnsigned()) return;
  view.kind = Kind::kUnsigned;
  view.integer = static_cast<int64_t>(value.toUInt());
}
inline void view_unsigned(const c10::IValue& /*value*/, ValueView& /*view*/, long /*fallback*/) {}

inline void view_value(const c10::IValue& value, ValueView& view) noexcept {
  view.kind = Kind::kOther;
  if (value.isTensor()) {
    view_tensor(*value.toTensor().unsafeGetTensorImpl(), view);
  } else if (value.isInt()) {
    view.kind = Kind::kInteger;
    view.integer = value.toInt();
  } else if (value.isBool()) {
    view.kind = Kind::kTruth;
    view.integer = value.toBool() ? 1 : 0;
  } else if (value.isDouble()) {
    view.kind = Kind::kReal;
    view.real = value.toDouble();
  } else if (value.isList()) {
    view_list(value, view);
  } else if (value.isScalar()) {
    view_rare_scalar(value, view);
  } else {
    view_unsigned(value, view, 0);
  }
}

// Folds two words into a hash, with one wide multiplication.
inline uint64_t fold(uint64_t hash, uint64_t first, uint64_t second) {
  __extension__ using Wide = unsigned __int128;
  const Wide product = static_cast<Wide>(hash ^ first ^ 0x9e3779b97f4a7c15) * (second ^ 0xd1b54a32d192ed03);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

template <typename Number>
inline uint64_t bits_of(Number number) {
  uint64_t bits = 0;
  std::memcpy(&bits, &number, sizeof number);
  return bits;
}

inline uint64_t fold_tensor(uint64_t hash, const ValueView& view) {
  const uint64_t type = bits_of(view.dtype) | bits_of(view.device_type) << 8 | bits_of(view.device_index) << 16;
  hash = fold(hash, type, view.rank << 8 | static_cast<uint64_t>(Kind::kTensor));
  if (view.sizes == nullptr) return ~hash;
  const int64_t* strides = view.strides != nullptr ? view.strides : view.sizes;
  for (size_t at = 0; at < view.rank; ++at) hash = fold(hash, bits_of(view.sizes[at]), bits_of(strides[at]));
  return view.strides != nullptr ? hash : hash + 1;
}

inline bool is_list(const ValueView& view) { return view.kind == Kind::kTensorList || view.kind == Kind::kScalarList; }

// For a list, this covers only its length. Fold its items next.
inline uint64_t fold_view(uint64_t hash, const ValueView& view) {
  const auto kind = static_cast<uint64_t>(view.kind);
  if (view.kind == Kind::kTensor) return fold_tensor(hash, view);
  if (view.kind == Kind::kInteger || view.kind == Kind::kUnsigned || view.kind == Kind::kTruth)
    return fold(hash, bits_of(view.integer), kind);
  if (view.kind == Kind::kReal) return fold(hash, bits_of(view.real), kind);
  if (view.kind == Kind::kComplex) return fold(fold(hash, bits_of(view.real), kind), bits_of(view.imaginary), kind);
  return fold(hash, is_list(view) ? view.items.count : 0, kind);
}

template <bool kInList = false>
[[gnu::flatten]] uint64_t fold_values(uint64_t hash, BoxedValues values) {
  for (size_t index = 0; index < values.count; ++index) {
    ValueView view;
    view_value(static_cast<const c10::IValue*>(values.first)[index], view);
    hash = fold_view(hash, view);
    if (!kInList && is_list(view)) hash = fold_values<true>(hash, view.items);
  }
  return hash;
}

// The seeds differ because only inputs are stored with their strides.
inline constexpr uint64_t kInputsSeed = 0x243f6a8885a308d3;
inline constexpr uint64_t kOutputsSeed = 0x13198a2e03707344;

}  // namespace opscope::hooks::value_views
