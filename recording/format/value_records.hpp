// The layouts of the records of shapes and allocations. docs/context-records.md specifies them; change the two
// together. Plain functions: any thread may call them.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::recording {

// kInputs and kOutputs hold values, each a tag and then the numbers named here.
enum class ValueTag : uint8_t {
  kOther = 0,
  kTensor = 1,         // Dtype, device, rank, sizes.
  kStridedTensor = 2,  // The same, and strides.
  kInteger = 3,        // It.
  kUnsigned = 4,       // Its bits.
  kReal = 5,           // Its bits, with the bytes reversed: the low ones are often zero.
  kComplex = 6,        // Two such.
  kFalse = 7,
  kTrue = 8,
  kSymbolic = 9,
  kTensorList = 10,  // Values follow, up to a kEnd.
  kScalarList = 11,
  kEnd = 12,               // How many values were left out. The record itself has one only if some were.
  kContiguousTensor = 13,  // As kTensor. Its strides are those of a new tensor.
};

// kAllocation holds five numbers: device, address, bytes, live bytes, reserved bytes. Then flags, if there are any.
inline constexpr int64_t kFollowsPause = 1;

// From LibTorch's DeviceType and index, which may be -1.
constexpr int64_t device_number(int type, int index) { return type + 32 * (index + 1); }
constexpr int64_t device_type_of(int64_t number) { return number % 32; }
constexpr int64_t device_index_of(int64_t number) { return number / 32 - 1; }
inline constexpr int64_t kHostDevice = device_number(0, -1);

// Numbers are zigzag varints.
inline constexpr size_t kMaxNumberSize = 10;

inline char* put_number(char* out, int64_t number) {
  uint64_t bits = static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63);
  for (; bits >= 0x80; bits >>= 7) *out++ = static_cast<char>(bits | 0x80);
  *out++ = static_cast<char>(bits);
  return out;
}

class NumberReader {
 public:
  explicit NumberReader(std::string_view bytes) : bytes_(bytes) {}

  size_t left() const { return bytes_.size(); }
  bool failed() const { return failed_; }
  void fail() { failed_ = true, bytes_ = {}; }

  // Past the end it fails, and gives 0.
  int64_t next() {
    uint64_t bits = 0;
    for (int shift = 0; shift < 64 && !bytes_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      bits |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return static_cast<int64_t>(bits >> 1 ^ (0 - (bits & 1)));
    }
    fail();
    return 0;
  }

 private:
  std::string_view bytes_;
  bool failed_ = false;
};

}  // namespace opscope::recording
