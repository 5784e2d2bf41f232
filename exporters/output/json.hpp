// Builds JSON objects, for all of opscope's JSON output. The result is valid UTF-8, whatever bytes are passed in.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_string.hpp"

namespace opscope::exporters {

class JsonObject {
 public:
  JsonObject& add(std::string_view key, std::string_view text);
  JsonObject& add(std::string_view key, const JsonObject& object) { return add_json(key, object.text()); }
  JsonObject& add(std::string_view key, const std::vector<JsonObject>& objects);
  JsonObject& add(std::string_view key, const std::vector<std::string>& texts);

  JsonObject& add(std::string_view key, std::nullptr_t) { return add_json(key, "null"); }
  // NaN and infinity are written as null.
  JsonObject& add(std::string_view key, double number);
  // `json` must be a valid JSON value. It is inserted as it is.
  JsonObject& add_json(std::string_view key, std::string_view json);

  template <std::integral Number>
  JsonObject& add(std::string_view key, Number number) {
    if constexpr (std::same_as<Number, bool>) {
      return add_json(key, number ? "true" : "false");
    } else {
      const fmt::format_int digits(number);
      return add_json(key, {digits.data(), digits.size()});
    }
  }

  std::string text() const { return "{" + members_ + "}"; }
  // Returns the members without the braces, for a caller that writes more members after them.
  const std::string& members() const { return members_; }
  void clear() { members_.clear(); }

 private:
  std::string members_;
};

}  // namespace opscope::exporters
