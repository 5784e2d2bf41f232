// What a Chrome or Kineto file says beside its events: the rank, the devices, the clock's base and the like. Call it
// from the thread that fills the table.
#pragma once

#include "importers/json/value.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {

// Whether an array or object under this key is of use. Others can be huge, and are passed over.
bool is_structured_fact(std::string_view key);
void add_fact(EventTable& table, const std::string& key, const JsonValue& value);

}  // namespace opscope::importers
