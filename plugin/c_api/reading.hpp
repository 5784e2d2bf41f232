// Helpers for the C functions that read a trace.
#pragma once

#include <opscope/opscope.h>

#include <functional>

#include "trace/trace.hpp"

namespace opscope::plugin {

// The arguments are as opscope.h describes them.
trace::Trace open_part(const char* const* inputs, const char* const* part);

struct ResultTexts {
  std::string text;
  std::string json;
  std::string warnings;
};
// Calls `make` under guarded(), and stores its texts in a result that opscope_free() frees.
opscope_status produce_texts(opscope_result** out, const std::function<ResultTexts()>& make);

std::string warning_lines(const trace::Trace& trace, const std::vector<trace::FileInfo>& file_infos);

}  // namespace opscope::plugin
