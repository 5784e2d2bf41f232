// Hands the span table over through Arrow's C stream interface, which needs no Arrow library.
#pragma once

#include <cstdint>
#include <memory>

#include "exporters/formats/span_table.hpp"

namespace opscope::exporters {

// These three have the layouts that https://arrow.apache.org/docs/format/CStreamInterface.html prescribes.
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// A trace with its table, which has done its first read.
struct TabledTrace {
  explicit TabledTrace(trace::Trace opened) : trace(std::move(opened)), table(trace) {}

  trace::Trace trace;
  SpanTable table;
};

// With `dictionaries`, each batch has its texts as a dictionary of its own, which is smaller and faster. Without, they
// are plain strings, which every reader can group and join by.
ArrowArrayStream stream_spans(std::unique_ptr<TabledTrace> spans, bool dictionaries);

}  // namespace opscope::exporters
