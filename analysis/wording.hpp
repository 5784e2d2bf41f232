// Formats numbers, names and source locations for the sentences that opscope prints.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "trace/model/details.hpp"

namespace opscope::analysis {

// "850 ns", "12.3 ms".
std::string format_duration(uint64_t ns);
// "12,345".
std::string format_count(uint64_t count);
// "1 span", "2 spans".
std::string count_of(uint64_t count, std::string_view noun);
// "42%".
std::string format_share(uint64_t part, uint64_t whole);

// Returns at most `size` bytes of the text, followed by "..." if it was longer.
std::string shortened(std::string_view text, size_t size = 160);
// The module and the user's line, as in "blocks.7.mlp, model.py:212". Empty if neither is known.
std::string site_of(const trace::Details& details);
// The sizes of the tensors, as in "[8, 128], [128]".
std::string tensor_sizes(std::span<const trace::Value> values);

}  // namespace opscope::analysis
