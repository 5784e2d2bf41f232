// Reads the top-level keys of a Chrome or Kineto file other than its events: the rank, the devices, the base time of
// the clock and so on.
#pragma once

#include "importers/json/value.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// Whether the array or object under this key is needed. The reader skips all others unparsed, since they can be huge.
bool is_structured_metadata(std::string_view key);
// Stores one top-level key and its value in the table.
void add_file_metadata(EventTable& table, const std::string& key, const JsonValue& value);

}  // namespace opscope::importers
