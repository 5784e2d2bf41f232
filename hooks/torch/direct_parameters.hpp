// The types of operators' parameters: how the x86-64 calling convention passes each one, and how to read one from the
// words that the wrapper kept. The sizes come from this LibTorch's own headers.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/IListRef.h>
#include <ATen/core/Tensor.h>

#include <array>
#include <cstring>
#include <new>
#include <optional>
#include <string_view>
#include <type_traits>
#include <typeinfo>

#include "direct_abi.hpp"
#include "value_views.hpp"

namespace opscope::hooks::direct_part {

using value_views::Kind;

// A parameter takes these registers if enough are left, and otherwise `words` words of the stack.
struct Passing {
  uint8_t words;
  uint8_t integers;
  uint8_t reals;

  bool is_always_on_stack() const { return integers + reals == 0; }
};
inline constexpr Passing kAsPointer{1, 1, 0};

template <typename T>
inline constexpr bool kIsPassedAsPointer =
    std::is_reference_v<T> || !std::is_trivially_copy_constructible_v<T> ||
    !std::is_trivially_move_constructible_v<T> || !std::is_trivially_destructible_v<T>;

template <typename T>
constexpr Passing passing_of() {
  constexpr auto kWords = static_cast<uint8_t>((sizeof(std::decay_t<T>) + 7) / 8);
  if (kIsPassedAsPointer<T>) return kAsPointer;
  if (std::is_same_v<T, double>) return {1, 0, 1};
  if (std::is_same_v<T, std::optional<double>>) return {2, 1, 1};
  return {kWords, kWords <= 2 ? kWords : uint8_t{0}, 0};
}

// The positions of an argument's first two words. Any further words follow the second.
struct Location {
  uint16_t first;
  uint16_t second;
};

// Calls take(const ValueView&) for a value, and then for its items if it is a list. The views equal those of the boxed
// value. Each method returns false for a value that cannot be read without allocating or running Python code.
template <typename Take>
struct Viewer {
  Take take;

  bool of_kind(Kind kind, size_t items = 0) {
    ValueView view{};
    view.kind = kind;
    view.items.count = items;
    take(view);
    return true;
  }

  bool boxed(const c10::IValue& number) {
    ValueView view;
    value_views::view_value(number, view);
    take(view);
    return true;
  }

  template <typename Items>
  bool list(Kind kind, const Items& items) {
    of_kind(kind, items.size());
    for (const auto& item : items) {
      if (!(*this)(item)) return false;
    }
    return true;
  }

  template <typename T>
  bool operator()(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      return boxed(value);
    } else {
      return of_kind(Kind::kOther);
    }
  }
  bool operator()(const at::Tensor& tensor) {
    ValueView view;
    view.kind = Kind::kOther;
    value_views::view_tensor(*tensor.unsafeGetTensorImpl(), view);
    take(view);
    return true;
  }
  bool operator()(const c10::SymInt& number) { return !number.is_heap_allocated() && boxed(number.as_int_unchecked()); }
  bool operator()(const c10::Scalar& number) { return !number.isSymbolic() && !number.isComplex() && boxed(number); }
  bool operator()(const c10::IListRef<at::Tensor>& tensors) { return list(Kind::kTensorList, tensors); }
  bool operator()(const c10::List<std::optional<at::Tensor>>& items) {
    return of_kind(items.empty() ? Kind::kScalarList : Kind::kOther);
  }
  template <typename T>
  bool operator()(const c10::ArrayRef<T>& items) {
    return list(std::is_same_v<T, at::Tensor> ? Kind::kTensorList : Kind::kScalarList, items);
  }
  template <size_t kSize>
  bool operator()(const std::array<bool, kSize>& items) {
    return list(Kind::kScalarList, items);
  }
  template <typename T>
  bool operator()(const std::optional<T>& value) {
    return value.has_value() ? (*this)(*value) : of_kind(Kind::kOther);
  }
  template <typename T>
  bool operator()(const c10::OptionalArrayRef<T>& value) {
    return value.has_value() ? (*this)(*value) : of_kind(Kind::kOther);
  }
};

struct Fold {
  uint64_t hash;
  void operator()(const ValueView& view) { hash = value_views::fold_view(hash, view); }
};

struct Send {
  ViewReceiver receiver;
  void operator()(const ValueView& view) const { receiver.receive(receiver.context, view); }
};

template <typename T, typename Take>
bool view_argument(const uint64_t* words, Location location, Viewer<Take>& viewer) {
  using Value = std::decay_t<T>;
  if constexpr (kIsPassedAsPointer<T>) {
    const Value* value = nullptr;
    std::memcpy(&value, &words[location.first], sizeof(uint64_t));
    return viewer(*value);
  } else {
    constexpr size_t kRest = (passing_of<T>().words - 1) * sizeof(uint64_t);
    alignas(uint64_t) std::array<unsigned char, sizeof(uint64_t) + kRest> copy;
    std::memcpy(copy.data(), &words[location.first], sizeof(uint64_t));
    std::memcpy(copy.data() + sizeof(uint64_t), &words[location.second], kRest);
    return viewer(*std::launder(reinterpret_cast<const Value*>(copy.data())));
  }
}

struct ParameterType {
  const std::type_info& function;  // Of void(T), because the type_info of T alone would leave out `const&`.
  Passing passing;
  // Returns 0 if the argument cannot be read.
  uint64_t (*fold)(const uint64_t* words, Location location, uint64_t hash);
  void (*send)(const uint64_t* words, Location location, ViewReceiver receiver);
};

template <typename T>
[[gnu::flatten]] uint64_t fold_argument(const uint64_t* words, Location location, uint64_t hash) {
  Viewer<Fold> viewer{{hash}};
  return view_argument<T>(words, location, viewer) ? viewer.take.hash : 0;
}

template <typename T>
void send_argument(const uint64_t* words, Location location, ViewReceiver receiver) {
  Viewer<Send> viewer{{receiver}};
  view_argument<T>(words, location, viewer);
}

template <typename... Types>
std::array<ParameterType, sizeof...(Types)> table_of() {
  return {ParameterType{typeid(void(Types)), passing_of<Types>(), fold_argument<Types>, send_argument<Types>}...};
}

inline const auto& parameter_types() {
  using at::Tensor, c10::ArrayRef, c10::OptionalArrayRef, c10::Scalar, c10::SymInt, std::array, std::optional;
  static const auto types =
      table_of<const Tensor&, Tensor&, const optional<Tensor>&, ArrayRef<Tensor>, const c10::IListRef<Tensor>&,
               const c10::List<optional<Tensor>>&, const Scalar&, const optional<Scalar>&, ArrayRef<Scalar>, bool,
               optional<bool>, array<bool, 2>, array<bool, 3>, array<bool, 4>, int8_t, int64_t, optional<int64_t>,
               ArrayRef<int64_t>, OptionalArrayRef<int64_t>, SymInt, optional<SymInt>, ArrayRef<SymInt>,
               OptionalArrayRef<SymInt>, double, optional<double>, optional<ArrayRef<double>>, std::string_view,
               optional<std::string_view>, c10::ScalarType, optional<c10::ScalarType>, c10::Layout,
               optional<c10::Layout>, c10::Device, optional<c10::Device>, c10::MemoryFormat,
               optional<c10::MemoryFormat>, optional<at::Generator>, c10::Storage, c10::Stream>();
  return types;
}

}  // namespace opscope::hooks::direct_part
