// Stores the arguments of every event of an imported file, in a few bytes per event.
//
// Events differ mostly in their numbers. So an event's keys and non-numeric values form a "pattern", which is stored
// once and shared, and the event itself keeps only the pattern's id and its numbers, as varints.
//
// One thread fills the store. After that, several threads may read it at once.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <protozero/varint.hpp>
#include <string>

#include "base/interner.hpp"

namespace opscope::importers {

// The keys that the importers interpret, in the order of kKeyTexts. Any other key gets a number after these.
enum class Key : uint32_t {
  kCorrelation,
  kExternalId,
  kOldExternalId,
  kSequenceNumber,
  kForwardThread,
  kDevice,
  kStream,
  kInputDims,
  kOldInputDims,
  kInputTypes,
  kInputStrides,
  kConcreteInputs,
  kInputDevices,
  kOutputDims,
  kOutputTypes,
  kCallFrom,
  kCallStack,
  kModule,
  kModuleType,
  kBackward,
  kCut,
};

inline constexpr std::array<std::string_view, 21> kKeyTexts{
    "correlation", "External id", "external id", "Sequence number",  "Fwd thread id",   "device",        "stream",
    "Input Dims",  "Input dims",  "Input type",  "Input Strides",    "Concrete Inputs", "Input devices", "Output Dims",
    "Output type", "CallFrom",    "Call stack",  "Module Hierarchy", "Module type",     "Backward",      "cut"};

struct Field {
  enum class Kind : uint8_t { kInteger, kReal, kString, kJson };

  Key key{};
  Kind kind = Kind::kInteger;
  int64_t integer = 0;  // For kReal, the bits of the double.
  std::string_view text{};

  bool is_number() const { return kind <= Kind::kReal; }
  double real() const { return kind == Kind::kReal ? std::bit_cast<double>(integer) : static_cast<double>(integer); }
  // Returns the value as an integer, whether it was written as 4, 4.0 or "4".
  std::optional<int64_t> whole_number() const;
};

// A handle to the arguments of one event in an ArgumentStore.
enum class Arguments : uint32_t { kNone };

class ArgumentStore {
 public:
  ArgumentStore();

  // Interns a key. Events repeat their keys in the same order, so before hashing, this tries the key that followed the
  // previous key last time.
  Key key(std::string_view text) {
    const uint32_t guess = key_after_[last_key_ % key_after_.size()];
    const uint32_t id = same_text(keys_[guess], text) ? guess : keys_.intern(text);
    key_after_[std::exchange(last_key_, id) % key_after_.size()] = id;
    return Key{id};
  }
  std::string_view text_of(Key key) const { return keys_[static_cast<uint32_t>(key)]; }

  // To store an event's arguments, add each field and then call finish(), which returns their handle.
  void add(const Field& field);
  void add_integer(std::string_view name, int64_t value) { add({key(name), Field::Kind::kInteger, value}); }
  void add_real(std::string_view name, double value) {
    add({key(name), Field::Kind::kReal, std::bit_cast<int64_t>(value)});
  }
  void add_string(std::string_view name, std::string_view text) { add({key(name), Field::Kind::kString, 0, text}); }
  void add_json(std::string_view name, std::string_view text) { add({key(name), Field::Kind::kJson, 0, text}); }
  Arguments finish();
  // Returns the union of two sets of arguments. If both have a key, the value in `second` wins.
  Arguments merge(Arguments first, Arguments second);

  // Returns the pattern's id, which is equal for events that differ only in their numbers.
  uint32_t pattern_of(Arguments arguments) const {
    const char* at = numbers_.begin() + static_cast<uint32_t>(arguments);
    return static_cast<uint32_t>(protozero::decode_varint(&at, numbers_.end()));
  }

  template <typename Visit>
  void for_each(Arguments arguments, Visit visit) const {
    const char* number = numbers_.begin() + static_cast<uint32_t>(arguments);
    const std::string_view pattern =
        patterns_[static_cast<uint32_t>(protozero::decode_varint(&number, numbers_.end()))];
    for (const char *at = pattern.data(), *end = at + pattern.size(); at != end;) {
      const uint64_t head = protozero::decode_varint(&at, end);
      Field field{static_cast<Key>(head >> 2), static_cast<Field::Kind>(head & 3)};
      if (field.is_number()) {
        field.integer = protozero::decode_zigzag64(protozero::decode_varint(&number, numbers_.end()));
      } else {
        const uint64_t size = protozero::decode_varint(&at, end);
        field.text = {std::exchange(at, at + size), size};
      }
      visit(field);
    }
  }

  std::optional<int64_t> integer(Arguments arguments, Key key) const;
  // Lookups by name, which are slower. integer() also accepts a number written as a string, and text() returns a whole
  // number as its digits.
  std::optional<int64_t> integer(Arguments arguments, std::string_view name) const;
  std::string text(Arguments arguments, std::string_view name) const;

  size_t size_bytes() const { return keys_.size_bytes() + patterns_.size_bytes() + numbers_.size(); }

 private:
  Interner keys_;
  std::array<uint32_t, 256> key_after_{};
  uint32_t last_key_ = 0;
  Interner patterns_;
  FlatArray<char> numbers_;  // For each event, its pattern's id and then its numbers, as varints.
  FlatArray<char> new_pattern_;
  FlatArray<char> new_numbers_;
};

}  // namespace opscope::importers
