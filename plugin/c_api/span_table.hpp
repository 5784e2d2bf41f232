// The C functions behind Python's to_pandas(). They are private: _pandas.py repeats this struct's layout, and is always
// installed together with the library.
#pragma once

#include <opscope/opscope.h>

extern "C" {
#pragma GCC visibility push(default)

struct opscope_span_table {
  const char* warnings;
  // {"columns": [{"name", "kind", "address", "texts"}]}. Cells are int64 in integer columns, and int32 in the others.
  const char* columns_json;
  size_t rows;
};

opscope_status opscope_read_span_table(const char* const* inputs, const char* const* part, opscope_span_table** table);
void opscope_free_span_table(opscope_span_table* table);

#pragma GCC visibility pop
}
