#include "exporters/formats/perfetto_packets.hpp"

#include <algorithm>

namespace opscope::exporters {
namespace perfetto {
namespace {

constexpr uint32_t kPacket = 1;
// When the interned strings exceed this size, the tables are cleared, and each string is sent again on its next use.
constexpr size_t kMaxInternedBytes = 8 << 20;
constexpr size_t kBytesPerEntry = 96;

struct Packet {
  static constexpr uint32_t kChromeEvents = 5, kClockSnapshot = 6, kTimestamp = 8, kSequence = 10, kTrackEvent = 11,
                            kInternedData = 12, kSequenceFlags = 13, kTrackDescriptor = 60;
  static constexpr int kStateCleared = 1;
};
struct Clock {
  static constexpr uint32_t kInSnapshot = 1, kId = 1, kTimestamp = 2;
  static constexpr int kRealTime = 1, kBootTime = 6;
};
struct Descriptor {
  static constexpr uint32_t kUuid = 1, kName = 2, kProcess = 3, kThread = 4, kParent = 5, kCounter = 8;
  static constexpr uint32_t kPid = 1, kSortIndex = 3, kProcessName = 6, kTid = 2, kThreadName = 5;
  static constexpr uint32_t kUnit = 3, kUnitName = 6;
  static constexpr int kBytes = 3;
};
struct Event {
  static constexpr uint32_t kCategoryId = 3, kAnnotation = 4, kLegacy = 6, kType = 9, kNameId = 10, kTrack = 11,
                            kValue = 44;
  static constexpr uint32_t kLegacyPhase = 2, kLegacyId = 6, kLegacyBindToEnclosing = 12;
};
struct Annotation {
  static constexpr uint32_t kKeyId = 1, kFlag = 2, kInteger = 4, kReal = 5, kTextId = 17;
};
struct Interned {
  static constexpr std::array<uint32_t, 4> kTables{1, 2, 3, 29};
  static constexpr uint32_t kId = 1, kText = 2;
};
struct Metadata {
  static constexpr uint32_t kInBundle = 2, kKey = 1, kText = 2;
};

}  // namespace
}  // namespace perfetto

// Timestamps count from the start of the trace, on Perfetto's default clock. A clock snapshot ties that clock to wall
// time.
PerfettoPackets::PerfettoPackets(OutputFile& out, int64_t start_wall_ns) : out_(out) {
  using perfetto::Clock;
  ProtoMessage snapshot;
  for (const auto& [id, ns] : {std::pair<int, int64_t>(Clock::kBootTime, 0), {Clock::kRealTime, start_wall_ns}}) {
    snapshot.message(Clock::kInSnapshot, ProtoMessage().number(Clock::kId, id).number(Clock::kTimestamp, ns));
  }
  packet_.message(perfetto::Packet::kClockSnapshot, snapshot);
  put_packet();
  forget_texts();
}

PerfettoPackets::Uuid PerfettoPackets::add_process(uint32_t pid, std::string_view name,
                                                   std::optional<uint32_t> sort_index) {
  using perfetto::Descriptor;
  next_process();
  names_.clear();
  auto process = ProtoMessage().number(Descriptor::kPid, pid).text(Descriptor::kProcessName, name);
  if (sort_index) process.number(Descriptor::kSortIndex, *sort_index);
  return put_descriptor(ProtoMessage().message(Descriptor::kProcess, process));
}

PerfettoPackets::Uuid PerfettoPackets::add_thread(uint32_t pid, uint32_t tid, std::string_view name) {
  using perfetto::Descriptor;
  const auto thread =
      ProtoMessage().number(Descriptor::kPid, pid).number(Descriptor::kTid, tid).text(Descriptor::kThreadName, name);
  return put_descriptor(ProtoMessage().message(Descriptor::kThread, thread));
}

PerfettoPackets::Uuid PerfettoPackets::add_counter(Uuid process, std::string_view name, std::string_view unit) {
  using perfetto::Descriptor;
  ProtoMessage counter;
  if (unit == "bytes") {
    counter.number(Descriptor::kUnit, Descriptor::kBytes);
  } else if (!unit.empty()) {
    counter.text(Descriptor::kUnitName, unit);
  }
  return put_descriptor(ProtoMessage()
                            .number(Descriptor::kParent, process)
                            .text(Descriptor::kName, name)
                            .message(Descriptor::kCounter, counter));
}

void PerfettoPackets::start_event(Type type, Uuid track) {
  if (interned_bytes_ > perfetto::kMaxInternedBytes) forget_texts();
  event_.clear().number(perfetto::Event::kTrack, track);
  if (type != Type::kLegacy) event_.number(perfetto::Event::kType, type);
}

void PerfettoPackets::set_name(const trace::Name& name) {
  const auto [category, text] = names_.get(name, [&] {
    return std::pair{intern(Table::kCategories, name.category_text()), intern(Table::kNames, name.text)};
  });
  event_.number(perfetto::Event::kCategoryId, category).number(perfetto::Event::kNameId, text);
}

void PerfettoPackets::set_name(std::string_view category, std::string_view name) {
  event_.number(perfetto::Event::kCategoryId, intern(Table::kCategories, category));
  event_.number(perfetto::Event::kNameId, intern(Table::kNames, name));
}

void PerfettoPackets::finish_event(int64_t ns) {
  using perfetto::Packet;
  packet_.number(Packet::kTimestamp, std::max<int64_t>(ns, 0)).message(Packet::kTrackEvent, event_);
  if (!new_texts_.bytes().empty()) packet_.message(Packet::kInternedData, new_texts_);
  new_texts_.clear();
  put_packet();
}

void PerfettoPackets::add_integer(std::string_view key, int64_t value) {
  event_.message(perfetto::Event::kAnnotation, start_annotation(key).number(perfetto::Annotation::kInteger, value));
}

void PerfettoPackets::add_real(std::string_view key, double value) {
  event_.message(perfetto::Event::kAnnotation, start_annotation(key).float64(perfetto::Annotation::kReal, value));
}

void PerfettoPackets::add_flag(std::string_view key, bool value) {
  event_.message(perfetto::Event::kAnnotation, start_annotation(key).number(perfetto::Annotation::kFlag, value));
}

void PerfettoPackets::add_text(std::string_view key, std::string_view value) {
  const uint32_t id = intern(Table::kValues, value);
  event_.message(perfetto::Event::kAnnotation, start_annotation(key).number(perfetto::Annotation::kTextId, id));
}

void PerfettoPackets::put_value(Uuid counter, int64_t ns, double value) {
  start_event(Type::kCounter, counter);
  event_.float64(perfetto::Event::kValue, value);
  finish_event(ns);
}

// Arrows use Perfetto's legacy flow events. The newer kind of flow is a field of the span's begin event, which is
// written before it is known whether the arrow has both of its ends.
void PerfettoPackets::put_arrow_end(Uuid track, int64_t ns, std::string_view name, uint64_t id, bool starts) {
  using perfetto::Event;
  start_event(Type::kLegacy, track);
  set_name(name, name);
  auto legacy = ProtoMessage().number(Event::kLegacyPhase, starts ? 's' : 'f').number(Event::kLegacyId, id);
  if (!starts) legacy.number(Event::kLegacyBindToEnclosing, true);
  event_.message(Event::kLegacy, legacy);
  finish_event(ns);
}

void PerfettoPackets::put_metadata(std::string_view key, std::string_view value) {
  using perfetto::Metadata;
  const auto fact = ProtoMessage().text(Metadata::kKey, key).text(Metadata::kText, value);
  packet_.number(perfetto::Packet::kTimestamp, 0);
  packet_.message(perfetto::Packet::kChromeEvents, ProtoMessage().message(Metadata::kInBundle, fact));
  put_packet();
}

PerfettoPackets::Uuid PerfettoPackets::put_descriptor(ProtoMessage descriptor) {
  packet_.message(perfetto::Packet::kTrackDescriptor, descriptor.number(perfetto::Descriptor::kUuid, ++last_uuid_));
  put_packet();
  return last_uuid_;
}

void PerfettoPackets::put_packet() {
  out_.put(framed_.clear().message(perfetto::kPacket, packet_.number(perfetto::Packet::kSequence, 1)).bytes());
  packet_.clear();
}

void PerfettoPackets::forget_texts() {
  tables_ = {};
  names_.clear();
  interned_bytes_ = 0;
  packet_.number(perfetto::Packet::kSequenceFlags, perfetto::Packet::kStateCleared);
  put_packet();
}

// Perfetto's ids count from 1.
uint32_t PerfettoPackets::intern(Table table, std::string_view text) {
  using perfetto::Interned;
  Interner& texts = tables_[static_cast<size_t>(table)];
  const size_t known = texts.size();
  const uint32_t id = texts.intern(text) + 1;
  if (id > known) {
    new_texts_.message(Interned::kTables[static_cast<size_t>(table)],
                       ProtoMessage().number(Interned::kId, id).text(Interned::kText, text));
    interned_bytes_ += text.size() + perfetto::kBytesPerEntry;
  }
  return id;
}

ProtoMessage& PerfettoPackets::start_annotation(std::string_view key) {
  return annotation_.clear().number(perfetto::Annotation::kKeyId, intern(Table::kKeys, key));
}

}  // namespace opscope::exporters
