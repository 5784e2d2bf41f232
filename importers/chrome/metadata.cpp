#include "importers/chrome/metadata.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "importers/limits.hpp"

namespace opscope::importers {
namespace {

constexpr size_t kMaxMetadataBytes = 4096;
constexpr size_t kMaxLogWarnings = 8;

std::optional<uint32_t> small_count(const JsonValue& value) {
  const int64_t number = value.integer().value_or(-1);
  return number >= 0 && number <= INT32_MAX ? std::optional(static_cast<uint32_t>(number)) : std::nullopt;
}

void add_plain_fact(EventTable& table, const std::string& key, const JsonValue& value) {
  if (value.text.empty()) return;
  // Such a value is a job's configuration or the like, which no figure depends on.
  table.file_info.metadata[key] = value.text.size() <= kMaxMetadataBytes
                                      ? value.text
                                      : fmt::format("({} bytes, too long to show)", value.text.size());
}

void add_members(EventTable& table, const JsonValue& object) {
  if (object.kind != JsonValue::Kind::kObject) return;
  for (const JsonValue& member : object.items) add_plain_fact(table, member.key, member);
}

void add_distributed_info(EventTable& table, const JsonValue& info) {
  table.process.rank = small_count(info["rank"]);
  table.process.world_size = small_count(info["world_size"]).value_or(0);
  add_members(table, info);
}

void add_devices(EventTable& table, const JsonValue& devices) {
  for (uint32_t index = 0; index < devices.items.size(); ++index) {
    const JsonValue& device = devices.items[index];
    if (device.kind != JsonValue::Kind::kObject) continue;
    auto& properties = table.file_info.devices[small_count(device["id"]).value_or(index)];
    properties.clear();
    for (const JsonValue& property : device.items) properties.push_back(property.as_argument(property.key));
  }
}

// Of Kineto's log, only the lines that tell of lost events.
void add_log(EventTable& table, const JsonValue& lines) {
  size_t more = 0;
  for (const JsonValue& line : lines.items) {
    if (!(mentions(line.text, "xceeded") || mentions(line.text, "ropped") || mentions(line.text, "stopped early")))
      continue;
    if (table.file_info.warnings.size() >= kMaxLogWarnings) {
      ++more;
    } else {
      table.file_info.warnings.push_back("its profiler logged: " + line.text.substr(0, kMaxMetadataBytes));
    }
  }
  if (more > 0) table.file_info.warnings.push_back(fmt::format("its profiler logged {} more of such lines", more));
}

// opscope's own exports have the start of the run as their time zero.
void add_export_facts(EventTable& table, const JsonValue& facts) {
  table.origin_ns = 0;
  for (const JsonValue& fact : facts.items) table.add_export_fact(fact.key, fact.text);
}

struct StructuredFact {
  std::string_view key;
  void (*add)(EventTable& table, const JsonValue& value);
};

constexpr std::array<StructuredFact, 9> kStructuredFacts{{{"distributedInfo", add_distributed_info},
                                                          {"deviceProperties", add_devices},
                                                          {"computeProperties", add_devices},
                                                          {"WARNING", add_log},
                                                          {"ERROR", add_log},
                                                          {"otherData", add_members},
                                                          {"metadata", add_members},
                                                          {"ExtraInfo", add_members},
                                                          {"opscope", add_export_facts}}};

const StructuredFact* structured_fact(std::string_view key) {
  const auto* found = std::find_if(kStructuredFacts.begin(), kStructuredFacts.end(),
                                   [&](const StructuredFact& fact) { return fact.key == key; });
  return found != kStructuredFacts.end() ? found : nullptr;
}

}  // namespace

bool is_structured_fact(std::string_view key) { return structured_fact(key) != nullptr; }

void add_fact(EventTable& table, const std::string& key, const JsonValue& value) {
  if (const StructuredFact* fact = structured_fact(key)) {
    fact->add(table, value);
  } else if (key == "baseTimeNanoseconds") {
    table.base_ns = std::clamp<int64_t>(value.integer().value_or(0), kEarliestNs, kLatestNs);
  } else if (const auto version = small_count(value); key == "schemaVersion" && version) {
    table.file_info.format = "kineto";
    table.file_info.version = *version;
  } else if (key == "host_name") {
    table.process.host = value.text;
    add_plain_fact(table, "host", value);
  } else if (key != "displayTimeUnit") {
    add_plain_fact(table, key, value);
  }
}

}  // namespace opscope::importers
