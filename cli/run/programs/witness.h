/* What the signal witness tells `opscope run`. */
#pragma once

#include <stdint.h>

struct witnessed_signal {
  int32_t number; /* 0 ends the answer to a question. */
  int32_t sender;
  int64_t monotonic_ns;
};
