// Formats numbers, names and source locations for the sentences that opscope prints.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/finding.hpp"
#include "trace/model/details.hpp"
#include "trace/model/events.hpp"
#include "trace/model/file_info.hpp"

namespace opscope::analysis {

// "850 ns", "12.3 ms".
std::string format_duration(uint64_t ns);
// The same, but with "12 minutes", "3.5 hours" and "8 days".
std::string format_long_duration(uint64_t ns);
// "12 bytes", "1.5 MiB".
std::string format_size(uint64_t bytes);
// "12,345".
std::string format_count(uint64_t count);
// "1 span", "2 spans".
std::string count_of(uint64_t count, std::string_view noun);
// "42%".
std::string format_share(uint64_t part, uint64_t whole);

// Returns at most `size` bytes of the text, followed by "..." if it was longer.
std::string shortened(std::string_view text, size_t size = 160);
// Returns "rank 3" for a rank, and the name and pid for any other process.
std::string process_title(const trace::Process& process);
// The module and the user's line, as in "blocks.7.mlp, model.py:212". Empty if neither is known.
std::string site_of(const trace::Details& details);
// As in "Model.forward (model.py:212)".
std::string describe(const CodeLocation& where);
// The job's last resident memory, as in "1.9 GiB, of its container's 2.0 GiB". Empty if unknown.
std::string describe_last_memory(const trace::FileInfo& file_info);
// Returns a number from the metadata, or 0 if it is missing or makes no sense.
double metadata_number(const trace::FileInfo& file_info, const std::string& key);
// The sizes of the tensors, as in "[8, 128], [128]".
std::string tensor_sizes(std::span<const trace::Value> values);

}  // namespace opscope::analysis
