// The C calls behind Python's to_pandas(). They are private: _pandas.py mirrors these layouts, and ships with them.
// Any thread may call them.
#pragma once

#include <opscope/opscope.h>

extern "C" {
#pragma GCC visibility push(default)

struct opscope_span_table {
  const char* warnings;
  // {"columns": [{"name", "kind", "address", "texts"}]}. Cells are int64 for integers, and else int32.
  const char* columns_json;
  size_t rows;
};

opscope_status opscope_read_span_table(const char* const* inputs, const char* const* part, opscope_span_table** table);
void opscope_free_span_table(opscope_span_table* table);

#pragma GCC visibility pop
}
