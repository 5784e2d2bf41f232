// The layouts of the records of shapes and allocations. docs/context-records.md specifies them; change the two
// together.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::recording {

// kInputs and kOutputs records hold a list of values. Each value is a tag, followed by the numbers that are listed
// here.
enum class ValueTag : uint8_t {
  kOther = 0,
  kTensor = 1,         // Dtype, device, rank, sizes.
  kStridedTensor = 2,  // Dtype, device, rank, sizes, strides.
  kInteger = 3,        // The value.
  kUnsigned = 4,       // The value's bits.
  kReal = 5,           // The double's bits, with the bytes reversed because the low ones are often zero.
  kComplex = 6,        // Two numbers, each as for kReal.
  kFalse = 7,
  kTrue = 8,
  kSymbolic = 9,
  kTensorList = 10,  // Values follow, up to a kEnd.
  kScalarList = 11,
  kEnd = 12,               // The count of values left out. Ends a list, or a record that had to be cut.
  kContiguousTensor = 13,  // As kTensor. The strides follow from the sizes, as in a new tensor.
};

// A kAllocation record holds five numbers: device, address, bytes, live bytes, reserved bytes. A sixth number holds
// flags, if any are set. This flag says that some frees before the record were not recorded.
inline constexpr int64_t kFollowsPause = 1;
// An allocation of at least this size has a seventh number if Python made it: the id of its stack.
inline constexpr int64_t kMinBytesWithStack = 16 << 10;

// Packs LibTorch's DeviceType and a device index, which may be -1, into one number.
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

  // Returns the next number. If there is no complete number, returns 0 and sets failed().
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
