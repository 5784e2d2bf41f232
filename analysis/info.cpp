#include "analysis/info.hpp"

#include <algorithm>

namespace opscope::analysis {

trace::FileInfo combine(const std::vector<trace::FileInfo>& file_infos) {
  if (file_infos.size() == 1) {
    trace::FileInfo only = file_infos.front();
    only.complete = only.complete && only.unread.empty();
    return only;
  }
  trace::FileInfo all;
  all.complete = true;
  for (const trace::FileInfo& one : file_infos) {
    all.format = all.format.empty() || all.format == one.format ? one.format : "mixed";
    all.version = std::max(all.version, one.version);
    all.size_bytes += one.size_bytes;
    all.duration_ns = std::max(all.duration_ns, one.duration_ns);
    all.spans += one.spans;
    all.cut += one.cut;
    all.threads += one.threads;
    for (const auto& cause : trace::kDropCauses) all.dropped.*cause.count += one.dropped.*cause.count;
    all.overwritten += one.overwritten;
    all.devices.insert(one.devices.begin(), one.devices.end());
    if (!all.steps) all.steps = one.steps;
    all.damaged_bytes += one.damaged_bytes;
    all.damaged_chunks += one.damaged_chunks;
    all.complete = all.complete && one.complete && one.unread.empty();
    all.unread.insert(all.unread.end(), one.unread.begin(), one.unread.end());
    for (const auto& [key, count] : one.limit_hits) all.limit_hits[key] += count;
    all.limit_hits_are_exact = all.limit_hits_are_exact && one.limit_hits_are_exact;
    // Use the ending of the first process that crashed, or of the first process if none did.
    if (&one == &file_infos.front() || (one.ending.is_crash() && !all.ending.is_crash())) all.ending = one.ending;
    all.being_written = all.being_written || one.being_written;
    all.in_flight.insert(all.in_flight.end(), one.in_flight.begin(), one.in_flight.end());
  }
  return all;
}

}  // namespace opscope::analysis
