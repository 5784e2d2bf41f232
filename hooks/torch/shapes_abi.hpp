// The binary interface of the shapes hook, which reads an operator's arguments and results. See abi.hpp for the rules.
//
// Call these functions inside the operator's callback; their results are valid until the callback returns. They do not
// throw, allocate or run Python code.
#pragma once

#include <cstddef>

#include "abi.hpp"

namespace opscope::hooks {

// An array of c10::IValue.
struct BoxedValues {
  const void* first;
  size_t count;
};

// One c10::IValue as plain data. Only the members for its kind are set.
struct ValueView {
  enum class Kind : uint8_t {
    kOther,
    kTensor,
    kInteger,
    kUnsigned,
    kReal,
    kComplex,
    kTruth,
    kSymbolic,
    kTensorList,
    kScalarList,
  };

  Kind kind;
  int8_t dtype;  // These three use LibTorch's numbers. The dtype is -1 if it is not a ScalarType.
  int8_t device_type;
  int16_t device_index;
  size_t rank;
  const int64_t* sizes;    // Null if the sizes are unknown. A negative size is symbolic.
  const int64_t* strides;  // Null if the tensor has no strides.
  int64_t integer;
  double real;
  double imaginary;
  BoxedValues items;
};

struct HashedValues {
  BoxedValues values;
  uint64_t hash;  // Covers everything that view() would return for these values.
};

struct ShapesPart {
  HashedValues (*inputs)(const void* function) noexcept;  // Only in the begin callback.
  HashedValues (*outputs)(const void* function) noexcept;
  void (*view)(const void* first, size_t index, ValueView& view) noexcept;
};

}  // namespace opscope::hooks

extern "C" __attribute__((visibility("default"))) opscope::hooks::PartEntry opscope_torch_shapes;
