#include "importers/paddle/reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "importers/json/scanner.hpp"
#include "importers/paddle/nodes.hpp"
#include "trace/names/paddle_schema.hpp"

namespace opscope::importers {
namespace {

// A protobuf tag: the field's number, combined with its wire type.
constexpr uint64_t varint_tag(uint64_t field) { return field << 3; }
constexpr uint64_t bytes_tag(uint64_t field) { return field << 3 | 2; }

using trace::paddle::DumpField;
using trace::paddle::InfoField;

constexpr uint64_t kVersionTag = bytes_tag(DumpField::kVersion), kSpanIndexTag = varint_tag(DumpField::kSpanIndex);

// Streams the dump and its trees one field at a time, because they may be too large for memory, or cut short.
class PaddleReader {
 public:
  PaddleReader(Input& input, EventTable& table) : input_(input), table_(table) {}

  void read() {
    table_.file_info.format = "paddle";
    try {
      while (input_.require(1)) read_dump_field();
    } catch (const protozero::end_of_buffer_exception&) {
      table_.file_info.why_incomplete = "the file is cut short; the events after the cut are missing";
    } catch (const protozero::exception&) {
      table_.file_info.why_incomplete =
          fmt::format("the file is damaged at byte {}; everything after that byte is left out", input_.position());
    }
    // Thread names are in the extra info, keyed by thread id. That comes after the trees, so the rows are named last.
    for (Row& row : table_.rows) {
      if (const auto named = thread_names_.find(row.tid); named != thread_names_.end()) row.name = named->second;
    }
  }

 private:
  uint64_t varint() {
    input_.require(protozero::max_varint_length);
    const std::string_view window = input_.window();
    const char* at = window.data();
    const uint64_t number = protozero::decode_varint(&at, window.data() + window.size());
    input_.consume(static_cast<size_t>(at - window.data()));
    return number;
  }

  // Consumes `size` bytes and returns them. The view is valid until the next read.
  std::string_view take(uint64_t size) {
    if (size > kMaxItemBytes) input_.refuse_large_item();
    if (!input_.require(size)) throw protozero::end_of_buffer_exception();
    const std::string_view bytes = input_.window().substr(0, size);
    input_.consume(size);
    return bytes;
  }

  void skip(uint64_t tag) {
    switch (static_cast<protozero::pbf_wire_type>(tag & 7)) {
      case protozero::pbf_wire_type::varint:
        varint();
        break;
      case protozero::pbf_wire_type::length_delimited:
        take(varint());
        break;
      case protozero::pbf_wire_type::fixed32:
        take(4);
        break;
      case protozero::pbf_wire_type::fixed64:
        take(8);
        break;
      default:
        throw protozero::unknown_pbf_wire_type_exception();
    }
    if (tag >> 3 == 0) throw protozero::invalid_tag_exception();
  }

  // Reads one submessage. If its content is malformed, only that message is lost and reading goes on.
  template <typename Add>
  void read_message(Add add) {
    const std::string_view bytes = take(varint());
    try {
      add(ProtoView(bytes));
    } catch (const protozero::exception&) {
      table_.arguments.finish();  // Discard the half-built arguments, or the next event would get them.
      table_.file_info.damaged_bytes += bytes.size();
    }
  }

  void read_dump_field() {
    const uint64_t tag = varint();
    if (tag == kVersionTag) {
      const std::string& version = table_.file_info.metadata["dump version"] = take(varint());
      table_.file_info.version = static_cast<uint32_t>(parse_integer(version.substr(0, version.find('.'))).value_or(0));
    } else if (tag == kSpanIndexTag) {
      table_.file_info.metadata["span index"] = std::to_string(varint());
    } else if (tag == bytes_tag(DumpField::kTree)) {
      read_tree();
    } else if (tag == bytes_tag(DumpField::kExtraInfo)) {
      read_message([&](const ProtoView& info) {
        add_extra_info(std::string(info.text(InfoField::kKey)), info.text(InfoField::kValue));
      });
    } else if (tag == bytes_tag(DumpField::kDevice)) {
      read_message([&](const ProtoView& device) { add_device(device); });
    } else {
      skip(tag);
    }
  }

  void read_tree() {
    const uint64_t size = varint();
    for (const uint64_t start = input_.position(); input_.position() - start < size;) {
      if (const uint64_t tag = varint(); tag == bytes_tag(trace::paddle::TreeField::kNode)) {
        read_message([&](const ProtoView& node) { add_paddle_node(table_, node); });
      } else {
        skip(tag);
      }
    }
  }

  void add_extra_info(const std::string& key, std::string_view value) {
    constexpr std::string_view kOwnPrefix = "opscope.";
    if (key.starts_with(kOwnPrefix)) {
      table_.add_export_fact(key.substr(kOwnPrefix.size()), value);
    } else {
      (parse_integer(key) ? thread_names_ : table_.file_info.metadata)[key] = value;
    }
  }

  void add_device(const ProtoView& device) {
    auto& properties = table_.file_info.devices[static_cast<uint32_t>(device.integer(1))];
    properties = {{"id", device.integer(1)}, {"name", std::string(device.text(2))}};
    uint32_t field = 2;
    for (const char* key : trace::paddle::kDeviceProperties) {
      properties.push_back({key, device.integer(++field)});
    }
  }

  Input& input_;
  EventTable& table_;
  std::map<std::string, std::string> thread_names_;
};

}  // namespace

// Protobuf has no magic number, so this checks for a dump's first two fields: a short version and the span index.
bool starts_as_paddle_dump(Input& input) {
  constexpr size_t kMaxVersionBytes = 32;
  input.require(kMaxVersionBytes + 3);
  const std::string_view head = input.window();
  if (head.size() < 3 || head[0] != kVersionTag) return false;
  const size_t size = static_cast<uint8_t>(head[1]);
  if (size > kMaxVersionBytes || head.size() <= size + 2 || head[size + 2] != kSpanIndexTag) return false;
  return size == 0 || (is_digit(head[2]) && std::all_of(&head[2], &head[size + 2], is_word_byte));
}

void read_paddle(Input& input, EventTable& table) { PaddleReader(input, table).read(); }

}  // namespace opscope::importers
