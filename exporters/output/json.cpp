#include "exporters/output/json.hpp"

#include <fmt/format.h>

#include <cmath>

namespace opscope::exporters {
namespace {

template <typename Item, typename ToJson>
std::string json_array(const std::vector<Item>& items, ToJson to_json) {
  std::string out = "[";
  for (const Item& item : items) out.append(out.size() > 1 ? ",\n" : "\n").append(to_json(item));
  return out + "]";
}

}  // namespace

JsonObject& JsonObject::add(std::string_view key, std::string_view text) {
  add_json(key, "");
  append_json_string(members_, text);
  return *this;
}

JsonObject& JsonObject::add(std::string_view key, double number) {
  return add_json(key, std::isfinite(number) ? fmt::format("{}", number) : "null");
}

JsonObject& JsonObject::add_json(std::string_view key, std::string_view json) {
  if (!members_.empty()) members_ += ',';
  append_json_string(members_, key);
  members_ += ':';
  members_ += json;
  return *this;
}

JsonObject& JsonObject::add(std::string_view key, const std::vector<JsonObject>& objects) {
  return add_json(key, json_array(objects, [](const JsonObject& object) { return object.text(); }));
}

JsonObject& JsonObject::add(std::string_view key, const std::vector<std::string>& texts) {
  return add_json(key, json_array(texts, json_string));
}

}  // namespace opscope::exporters
