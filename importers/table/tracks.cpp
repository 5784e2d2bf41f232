// Turns the rows of an EventTable into tracks: decides which rows are host threads and which are device streams, names
// them, and picks the process that the file is attributed to.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "importers/json/scanner.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {
namespace {

using trace::Category;
using trace::Track;

// The first id for threads whose own id is not a number, or is taken by a thread of another process. It is above every
// id that Linux assigns.
constexpr uint32_t kFirstSyntheticTid = 1 << 22;

std::string_view trimmed(std::string_view text) {
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// Returns the first number in an id such as "7", "stream 7" or "7(C++)".
std::optional<int64_t> first_number_in(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_of("-0123456789"), text.size()));
  return parse_integer(text.substr(0, text.find_first_not_of("0123456789", 1)));
}

Track::Kind kind_of(const Row& row) {
  const auto has_any = [&](std::initializer_list<Category> categories) {
    return std::any_of(categories.begin(), categories.end(), [&](Category category) { return row.has(category); });
  };
  if (!row.is_thread) return Track::Kind::kOther;
  if (has_any({Category::kOperator, Category::kRuntimeCall, Category::kPython})) return Track::Kind::kThread;
  if (has_any({Category::kDeviceOperator, Category::kKernel, Category::kCopy, Category::kMemset, Category::kSync,
               Category::kDeviceScope})) {
    return Track::Kind::kStream;
  }
  // A row that holds only the profiler's overhead or Python's garbage collections is not one of the job's threads.
  constexpr uint32_t kBesideThreads =
      1U << static_cast<int>(Category::kOverhead) | 1U << static_cast<int>(Category::kGarbageCollection);
  return (row.categories & ~kBesideThreads) == 0 ? Track::Kind::kOther : Track::Kind::kThread;
}

void describe_stream(const ArgumentStore& arguments, Row& row) {
  std::optional<int64_t> device;
  std::optional<int64_t> stream;
  std::string_view type = "cuda";
  // opscope's own exports name a stream as in "cuda:0 stream 7".
  const std::string_view name = row.name;
  if (const size_t colon = name.find(':'), word = name.find(" stream "); colon < word && word != std::string::npos) {
    type = name.substr(0, colon);
    device = first_number_in(name.substr(colon, word - colon));
    stream = first_number_in(name.substr(word));
  }
  for (const Event* event = row.events.begin(); event != row.events.end() && !(device && stream); ++event) {
    if (!device) device = arguments.integer(event->arguments, Key::kDevice);
    if (!stream) stream = arguments.integer(event->arguments, Key::kStream);
  }
  row.track.device = static_cast<uint32_t>(device ? *device : first_number_in(row.pid).value_or(0));
  row.track.stream = stream ? *stream : first_number_in(row.tid).value_or(0);
  // For a wait on the whole device, Kineto writes the stream as -1, either signed or as an unsigned 32-bit number.
  if (row.track.stream == std::numeric_limits<uint32_t>::max()) row.track.stream = -1;
  row.track.name =
      !row.own_name.empty() ? row.own_name : fmt::format("{}:{} stream {}", type, row.track.device, row.track.stream);
}

// Shortens Kineto's "thread 123 (python)" to "python", since the track has the thread's id already.
std::string thread_name(const Row& row) {
  const std::string_view name = trimmed(row.name);
  if (name.empty()) return row.tid.empty() || parse_integer(row.tid) ? "thread" : row.tid;
  const std::string prefix = fmt::format("thread {} (", row.tid);
  if (!name.starts_with(prefix) || !name.ends_with(')') || name.size() == prefix.size() + 1) return std::string(name);
  return std::string(name.substr(prefix.size(), name.size() - prefix.size() - 1));
}

// opscope's own exports give each lane a row, named as in "python 123 (lane 1)" or "cuda:0 stream 7 (lane 1)".
void restore_lane(Row& row) {
  const size_t suffix = row.name.rfind(" (lane ");
  const int64_t lane = suffix != std::string::npos ? first_number_in(row.name.substr(suffix)).value_or(0) : 0;
  if (lane <= 0 || lane > INT32_MAX) return;
  row.track.lane = static_cast<uint32_t>(lane);
  row.name.resize(suffix);
  const size_t space = row.name.rfind(' ');
  const auto tid = parse_integer(row.name.substr(space + 1));
  if (row.track.kind != Track::Kind::kThread || space == std::string::npos || !tid) return;
  row.tid = std::to_string(*tid);
  row.name.resize(space);
}

void number_threads(EventTable& table) {
  std::set<uint32_t> taken;
  std::map<std::pair<std::string, std::string>, uint32_t> by_ids;
  uint32_t synthetic_tid = kFirstSyntheticTid;
  for (Row& row : table.rows) {
    if (row.is_stream() || row.events.empty()) continue;
    const auto tid = first_number_in(row.tid);
    row.track.tid = tid ? static_cast<uint32_t>(*tid) : synthetic_tid++;
    if (row.categories == 0 || row.track.lane > 0) continue;
    while (!taken.insert(row.track.tid).second) row.track.tid = synthetic_tid++;
    by_ids.try_emplace({row.pid, row.tid}, row.track.tid);
  }
  for (Row& row : table.rows) {
    const auto thread = row.track.lane > 0 && !row.is_stream() ? by_ids.find({row.pid, row.tid}) : by_ids.end();
    if (thread != by_ids.end()) row.track.tid = thread->second;
  }
}

// The file is attributed to the process with the most events on host threads. If several processes have threads, each
// of their tracks gets its process's name appended.
void describe_process(EventTable& table) {
  std::map<std::string, size_t> events_by_pid;
  std::set<std::string> with_operators;
  for (const Row& row : table.rows) {
    if (row.has(Category::kOperator)) with_operators.insert(row.pid);
    if (row.track.kind == Track::Kind::kThread) events_by_pid[row.pid] += row.events.size();
  }
  const auto name_of = [&](const std::string& pid) {
    const auto named = table.process_names.find(pid);
    return named != table.process_names.end() ? named->second : parse_integer(pid) || pid.empty() ? "process" : pid;
  };
  const auto busiest = std::max_element(events_by_pid.begin(), events_by_pid.end(),
                                        [](const auto& a, const auto& b) { return a.second < b.second; });
  const std::string pid = busiest != events_by_pid.end() ? busiest->first : "";
  table.process.name = name_of(pid);
  table.file_info.pid = table.process.pid = static_cast<uint32_t>(parse_integer(pid).value_or(0));
  if (with_operators.size() > 1 && std::any_of(table.rows.begin(), table.rows.end(), std::mem_fn(&Row::is_stream))) {
    table.file_info.warnings.push_back(
        fmt::format("the file's {} processes are read as one, so the device counts as busy whenever any of them has "
                    "work on a device; for `explain`, write one file per process",
                    with_operators.size()));
  }
  if (events_by_pid.size() < 2) return;
  for (Row& row : table.rows) {
    if (!events_by_pid.contains(row.pid)) continue;
    row.track.name += fmt::format(" of {}", name_of(row.pid));
    if (name_of(row.pid) != row.pid) row.track.name += fmt::format(" (pid {})", row.pid);
  }
}

}  // namespace

void describe_tracks(EventTable& table) {
  for (Row& row : table.rows) {
    row.track.kind = kind_of(row);
    if (table.is_export) restore_lane(row);
    if (row.is_stream()) {
      describe_stream(table.arguments, row);
    } else {
      row.track.name = thread_name(row);
    }
    if (row.track.kind == Track::Kind::kThread && row.track.lane == 0) ++table.file_info.threads;
  }
  number_threads(table);
  describe_process(table);
}

}  // namespace opscope::importers
