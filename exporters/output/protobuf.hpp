// Builds one protobuf message in a string. Unlike protozero's nested writers, it keeps empty submessages, which a
// proto2 schema can require.
#pragma once

#include <array>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

#include "exporters/text/text.hpp"

namespace opscope::exporters {

class ProtoMessage {
 public:
  // Adds an integer, bool or enum as a plain varint. Not for zigzag (sint) or fixed-size fields.
  template <typename Number>
  ProtoMessage& number(uint32_t field, Number value) {
    add_varints(field << 3, static_cast<uint64_t>(value));
    return *this;
  }
  ProtoMessage& float32(uint32_t field, double value) {
    protozero::pbf_writer(bytes_).add_float(field, static_cast<float>(value));
    return *this;
  }
  ProtoMessage& float64(uint32_t field, double value) {
    protozero::pbf_writer(bytes_).add_double(field, value);
    return *this;
  }
  ProtoMessage& text(uint32_t field, std::string_view value) { return header(field, 0, valid_utf8(value)); }
  ProtoMessage& message(uint32_t field, const ProtoMessage& value) { return header(field, 0, value.bytes_); }

  // Starts a submessage with the bytes `first`. The caller must write its remaining `more` bytes right after this
  // message.
  ProtoMessage& header(uint32_t field, size_t more, std::string_view first) {
    constexpr uint32_t kLengthDelimited = 2;
    add_varints(field << 3 | kLengthDelimited, first.size() + more);
    bytes_ += first;
    return *this;
  }

  ProtoMessage& clear() {
    bytes_.clear();
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  void add_varints(uint32_t tag, uint64_t value) {
    std::array<char, size_t{2} * protozero::max_varint_length> both{};
    int size = protozero::add_varint_to_buffer(both.data(), tag);
    size += protozero::add_varint_to_buffer(both.data() + size, value);
    bytes_.append(both.data(), static_cast<size_t>(size));
  }

  std::string bytes_;
};

}  // namespace opscope::exporters
