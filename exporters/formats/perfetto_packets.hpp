// Encodes the packets of a Perfetto trace: track descriptors, and track events whose strings are interned. The field
// numbers come from protos/perfetto/trace in the google/perfetto repository.
#pragma once

#include <array>

#include "base/interner.hpp"
#include "exporters/formats/common/span_args.hpp"
#include "exporters/output/output_buffer.hpp"
#include "exporters/output/protobuf.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::exporters {

// To write an event, call start_event(), set its name and add any arguments, and then call finish_event().
class PerfettoPackets final : public SpanArgs {
 public:
  using Uuid = uint64_t;
  enum class Type : uint8_t { kLegacy, kBegin, kEnd, kInstant, kCounter };

  PerfettoPackets(OutputFile& out, int64_t start_wall_ns);

  Uuid add_process(uint32_t pid, std::string_view name, std::optional<uint32_t> sort_index);
  Uuid add_thread(uint32_t pid, uint32_t tid, std::string_view name);
  Uuid add_counter(Uuid process, std::string_view name, std::string_view unit);

  void start_event(Type type, Uuid track);
  void set_name(const trace::Name& name);
  void set_name(std::string_view category, std::string_view name);
  void finish_event(int64_t ns);

  void add_integer(std::string_view key, int64_t value) override;
  void add_real(std::string_view key, double value) override;
  void add_flag(std::string_view key, bool value) override;
  void add_text(std::string_view key, std::string_view value) override;
  void add_json(std::string_view key, std::string_view value) override { add_text(key, value); }

  void put_value(Uuid counter, int64_t ns, double value);
  // Writes one end of an arrow. Perfetto attaches it to the span that is open on the track at that time.
  void put_arrow_end(Uuid track, int64_t ns, std::string_view name, uint64_t id, bool starts);
  // Writes a key and value that Perfetto shows in the trace's metadata.
  void put_metadata(std::string_view key, std::string_view value);
  void flush() { out_.flush(); }

 private:
  enum class Table : uint8_t { kCategories, kNames, kKeys, kValues };

  Uuid put_descriptor(ProtoMessage descriptor);
  void put_packet();
  void forget_texts();
  uint32_t intern(Table table, std::string_view text);
  ProtoMessage& start_annotation(std::string_view key);

  OutputBuffer out_;
  Uuid last_uuid_ = 0;
  std::array<Interner, 4> tables_;
  size_t interned_bytes_ = 0;
  trace::NameCache<std::pair<uint32_t, uint32_t>> names_;  // The interned ids of a name's category and text.
  ProtoMessage framed_, packet_, event_, annotation_, new_texts_;
};

}  // namespace opscope::exporters
