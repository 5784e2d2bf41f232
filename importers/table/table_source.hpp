// The Source for another profiler's file. It keeps no file open. If there are many files, only some stay in memory, and
// the others are parsed again when they are read.
#pragma once

#include "importers/files/input.hpp"
#include "importers/table/event_table.hpp"
#include "trace/model/source.hpp"

namespace opscope::importers {

// Adds a file's events to the table, and describes the file in the table's FileInfo.
using FillTable = void (*)(Input& input, EventTable& table);

std::unique_ptr<trace::Source> open_table(const std::string& path, FillTable fill);

}  // namespace opscope::importers
