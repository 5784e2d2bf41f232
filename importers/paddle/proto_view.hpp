// A read-only view of one protobuf message, whose fields are looked up by number. A missing field reads as 0 or empty.
// The view does not copy the bytes, and throws protozero::exception if they are malformed.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string_view>

namespace opscope::importers {

class ProtoView {
 public:
  explicit ProtoView(std::string_view bytes) : bytes_(bytes) {
    for_each_field([&](uint32_t field, uint64_t number, std::optional<std::string_view> text) {
      if (field >= kFields) return;
      numbers_[field] = number;
      texts_[field] = text.value_or("");
    });
  }

  // If a field occurs more than once, these return its last value.
  int64_t integer(uint32_t field) const { return static_cast<int64_t>(numbers_[field]); }
  float real(uint32_t field) const { return std::bit_cast<float>(static_cast<uint32_t>(numbers_[field])); }
  std::string_view text(uint32_t field) const { return texts_[field]; }
  ProtoView message(uint32_t field) const { return ProtoView(texts_[field]); }

  template <typename Visit>
  void for_each_text(uint32_t wanted, Visit visit) const {
    for_each_field([&](uint32_t field, uint64_t /*number*/, std::optional<std::string_view> text) {
      if (field == wanted && text) visit(*text);
    });
  }

  template <typename Visit>
  void for_each_message(uint32_t wanted, Visit visit) const {
    for_each_text(wanted, [&](std::string_view text) { visit(ProtoView(text)); });
  }

  // Visits each value of a repeated integer field, whether or not the field is packed.
  template <typename Visit>
  void for_each_integer(uint32_t wanted, Visit visit) const {
    for_each_field([&](uint32_t field, uint64_t number, std::optional<std::string_view> packed) {
      if (field != wanted) return;
      if (!packed) return visit(static_cast<int64_t>(number));
      for (const char *at = packed->data(), *end = at + packed->size(); at != end;) {
        visit(static_cast<int64_t>(protozero::decode_varint(&at, end)));
      }
    });
  }

 private:
  static constexpr uint32_t kFields = 18;

  template <typename Visit>
  void for_each_field(Visit visit) const {
    using protozero::pbf_wire_type;
    for (protozero::pbf_reader reader(bytes_.data(), bytes_.size()); reader.next();) {
      const uint32_t field = reader.tag();
      if (reader.has_wire_type(pbf_wire_type::length_delimited)) {
        const protozero::data_view view = reader.get_view();
        visit(field, 0, std::string_view(view.data(), view.size()));
      } else if (reader.has_wire_type(pbf_wire_type::varint)) {
        visit(field, reader.get_uint64(), std::nullopt);
      } else {
        visit(field, reader.has_wire_type(pbf_wire_type::fixed32) ? reader.get_fixed32() : reader.get_fixed64(),
              std::nullopt);
      }
    }
  }

  std::string_view bytes_;
  std::array<uint64_t, kFields> numbers_{};
  std::array<std::string_view, kFields> texts_{};
};

}  // namespace opscope::importers
