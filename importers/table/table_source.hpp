// Another profiler's file as a source. It holds no file open, and of many files only some stay in memory: the others
// are read again when their turn comes. Use each source from one thread; different ones share nothing unguarded.
#pragma once

#include "importers/files/input.hpp"
#include "importers/table/event_table.hpp"
#include "trace/model/source.hpp"

namespace opscope::importers {

// Adds a file's events to the table, and describes the file in the table's report.
using FillTable = void (*)(Input& input, EventTable& table);

std::unique_ptr<trace::Source> open_table(const std::string& path, FillTable fill);

}  // namespace opscope::importers
