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

void add_plain_metadata(EventTable& table, const std::string& key, const JsonValue& value) {
  if (value.text.empty()) return;
  // A very long value is usually the job's configuration. No result depends on it, so only its size is kept.
  table.file_info.metadata[key] = value.text.size() <= kMaxMetadataBytes
                                      ? value.text
                                      : fmt::format("({} bytes, too long to show)", value.text.size());
}

void add_members(EventTable& table, const JsonValue& object) {
  if (object.kind != JsonValue::Kind::kObject) return;
  for (const JsonValue& member : object.items) add_plain_metadata(table, member.key, member);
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

// Turns the lines of Kineto's log that report lost events into warnings, and ignores the other lines.
void add_log(EventTable& table, const JsonValue& lines) {
  size_t more = 0;
  for (const JsonValue& line : lines.items) {
    if (!(mentions(line.text, "xceeded") || mentions(line.text, "ropped") || mentions(line.text, "stopped early")))
      continue;
    if (table.file_info.warnings.size() >= kMaxLogWarnings) {
      ++more;
    } else {
      table.file_info.warnings.push_back("the profiler that wrote this file logged: " +
                                         line.text.substr(0, kMaxMetadataBytes));
    }
  }
  if (more > 0)
    table.file_info.warnings.push_back(fmt::format("the profiler logged {} more lines about lost events", more));
}

// Reads the "opscope" key of opscope's own exports. In those files, time zero is the start of the run.
void add_export_facts(EventTable& table, const JsonValue& facts) {
  table.origin_ns = 0;
  for (const JsonValue& fact : facts.items) table.add_export_fact(fact.key, fact.text);
}

struct StructuredKey {
  std::string_view key;
  void (*add)(EventTable& table, const JsonValue& value);
};

constexpr std::array<StructuredKey, 9> kStructuredKeys{{{"distributedInfo", add_distributed_info},
                                                        {"deviceProperties", add_devices},
                                                        {"computeProperties", add_devices},
                                                        {"WARNING", add_log},
                                                        {"ERROR", add_log},
                                                        {"otherData", add_members},
                                                        {"metadata", add_members},
                                                        {"ExtraInfo", add_members},
                                                        {"opscope", add_export_facts}}};

const StructuredKey* find_structured_key(std::string_view key) {
  const auto* found = std::find_if(kStructuredKeys.begin(), kStructuredKeys.end(),
                                   [&](const StructuredKey& known) { return known.key == key; });
  return found != kStructuredKeys.end() ? found : nullptr;
}

}  // namespace

bool is_structured_metadata(std::string_view key) { return find_structured_key(key) != nullptr; }

void add_file_metadata(EventTable& table, const std::string& key, const JsonValue& value) {
  if (const StructuredKey* known = find_structured_key(key)) {
    known->add(table, value);
  } else if (key == "baseTimeNanoseconds") {
    table.base_ns = std::clamp<int64_t>(value.integer().value_or(0), kEarliestNs, kLatestNs);
  } else if (const auto version = small_count(value); key == "schemaVersion" && version) {
    table.file_info.format = "kineto";
    table.file_info.version = *version;
  } else if (key == "host_name") {
    table.process.host = value.text;
    add_plain_metadata(table, "host", value);
  } else if (key != "displayTimeUnit") {
    add_plain_metadata(table, key, value);
  }
}

}  // namespace opscope::importers
