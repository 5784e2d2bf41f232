#include "hooks/device/cupti/spans.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <unordered_set>

namespace opscope::hooks::cupti {
namespace {

using tracks::SpanKind;

constexpr size_t kMaxCached = 4096;
constexpr uint64_t kMaxIds = uint64_t{1} << 39;  // The kineto export has its own uses for the bits above.
constexpr double kClockSlackNs = 10e9;

template <size_t kCount>
std::string_view word_for(const std::array<std::string_view, kCount>& words, uint32_t value) {
  return words[value < kCount ? value : 0];
}

std::string_view memory_name(uint32_t memory) {
  return word_for<8>({"Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"},
                     memory);
}

std::string copy_name(const Route& route) {
  const std::string_view direction = word_for<11>(
      {"<unknown>", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"}, route.direction);
  return fmt::format("Memcpy {} ({} -> {})", direction, memory_name(route.from_memory), memory_name(route.to_memory));
}

std::string_view overhead_name(uint32_t cause) {
  if (cause == 1) return "Driver Compiler";
  return word_for<9>(
      {"Unknown", "Buffer Flush", "Instrumentation", "Resource", "Runtime Triggered Module Loading",
       "Lazy Function Loading", "Command Buffer Full", "Activity Buffer Request", "Unified Memory Start"},
      cause >> 16);
}

void add_occupancy(tracks::Arguments& arguments, const Device& device, const KernelRecord& kernel) {
  const auto product = [](const auto& sizes) { return static_cast<double>(sizes[0]) * sizes[1] * sizes[2]; };
  const double threads = product(kernel.shape.block);
  const double blocks_per_sm = product(kernel.shape.grid) / device.sms;
  const auto resident = static_cast<double>(resident_blocks(device, kernel.shape, kernel.registers));
  arguments.add("blocks per SM", blocks_per_sm)
      .add("warps per SM", blocks_per_sm * threads / device.warp_size)
      .add("est. achieved occupancy %",
           std::lround(100 * std::min(resident, blocks_per_sm) * threads / device.threads_per_sm));
}

// Whether a kernel's launch arguments may be interned. Interned bytes are never freed, and a job with changing shapes
// has an unlimited number of launch shapes, so only the first 1,500 are. Like the name table, this set lasts as long as
// the process. It needs no lock, because there is one collector at a time.
bool may_intern(const std::string& arguments) {
  static auto* const interned = new std::unordered_set<std::string>;
  if (interned->size() < 1500) interned->insert(arguments);
  return interned->contains(arguments);
}

}  // namespace

Spans::Spans(const Driver& driver, uint64_t ids_used)
    : driver_(driver), id_offset_(ids_used % kMaxIds), ids_used_(id_offset_) {}

void Spans::read_clock() {
  const recording::ClockSnapshot now = recording::take_clock_snapshot();
  now_ = now.ticks;
  if (now.ticks > start_.ticks && now.monotonic_ns > start_.monotonic_ns) {
    ns_per_tick_ =
        static_cast<double>(now.monotonic_ns - start_.monotonic_ns) / static_cast<double>(now_ - start_.ticks);
  }
}

bool Spans::is_timed(uint64_t begin, uint64_t end) const {
  return begin != 0 && begin <= end && (begin >= start_.ticks || to_ns(start_.ticks - begin) < kClockSlackNs) &&
         (end <= now_ || to_ns(end - now_) < kClockSlackNs);
}

const std::optional<Device>& Spans::device(uint32_t ordinal) {
  const auto [entry, is_new] = devices_.try_emplace(ordinal);
  std::optional<Device>& known = entry->second;
  if (is_new) known = ask_about_device(driver_, ordinal);
  if (is_new && known) tracks::describe_device(ordinal, properties_of(*known));
  return known;
}

tracks::NameId Spans::track(uint32_t ordinal, int32_t stream) {
  if (tracks_.size() >= kMaxCached) tracks_.clear();
  tracks::NameId& id = tracks_[{ordinal, stream}];
  if (id != 0) return id;
  device(ordinal);
  const std::string name =
      stream < 0 ? fmt::format("cuda:{} waits", ordinal) : fmt::format("cuda:{} stream {}", ordinal, stream);
  return id = tracks::stream_track(name, ordinal, stream);
}

const std::string& Spans::demangled(const char* name) {
  if (names_.size() >= kMaxCached) names_.clear();
  key_ = name != nullptr && *name != '\0' ? name : "(unnamed kernel)";
  const auto [entry, is_new] = names_.try_emplace(key_);
  if (!is_new) return entry->second;
  // Demangle only names that start with "_Z". Otherwise a kernel named "f" would come out as "float".
  const std::unique_ptr<char, void (*)(void*)> text(
      key_.starts_with("_Z") ? abi::__cxa_demangle(key_.c_str(), nullptr, nullptr, nullptr) : nullptr, std::free);
  return entry->second = text ? text.get() : key_;
}

const Spans::Description& Spans::description_of(const KernelRecord& kernel) {
  if (descriptions_.size() >= kMaxCached) descriptions_.clear();
  const LaunchShape& shape = kernel.shape;
  key_.assign(bytes_of(shape)).append(bytes_of(kernel.registers)).append(bytes_of(kernel.local_bytes));
  key_.append(bytes_of(kernel.place.device)).append(bytes_of(kernel.place.context));
  if (const auto known = descriptions_.find(key_); known != descriptions_.end()) return known->second;

  const auto widened = [](const auto& sizes) { return std::array<int64_t, 3>{sizes[0], sizes[1], sizes[2]}; };
  tracks::Arguments arguments;
  arguments.add("context", kernel.place.context)
      .add("grid", widened(shape.grid))
      .add("block", widened(shape.block))
      .add("registers per thread", kernel.registers)
      .add("shared memory", int64_t{shape.static_shared_bytes} + shape.dynamic_shared_bytes)
      .add("static shared memory", shape.static_shared_bytes)
      .add("dynamic shared memory", shape.dynamic_shared_bytes)
      .add("local memory per thread", shape.local_bytes_per_thread)
      .add("local memory", kernel.local_bytes);
  if (const auto& known = device(kernel.place.device)) add_occupancy(arguments, *known, kernel);
  const std::string bytes(arguments.bytes());
  return descriptions_[key_] = {bytes, may_intern(bytes)};
}

uint64_t Spans::stored_id(uint32_t correlation) {
  if (correlation == 0) return 0;
  ids_used_ = std::max(ids_used_, id_offset_ + correlation);
  return id_offset_ + correlation;
}

template <typename Record>
tracks::Span Spans::span_of(SpanKind kind, const Record& record, Origin origin) {
  return {.kind = kind,
          .begin = static_cast<int64_t>(record.begin),
          .end = static_cast<int64_t>(record.end),
          .tid = origin.tid,
          .launched = static_cast<int64_t>(origin.begin),
          .correlation = stored_id(record.correlation)};
}

template <typename Record>
void Spans::write_work(tracks::Span span, const Record& record) {
  if (record.graph != 0) own_.add("graph id", record.graph).add("graph node id", record.graph_node);
  span.track = track(record.place.device, static_cast<int32_t>(record.place.stream));
  put(span);
}

void Spans::put(tracks::Span span) {
  if (!common_.bytes().empty()) span.common_arguments = common_.bytes();
  span.arguments = span.arguments.empty() ? own_.bytes() : key_.assign(span.arguments).append(own_.bytes());
  tracks::write(span);
  own_.clear();
  common_.clear();
}

template <typename Record>
void Spans::write_transfer(SpanKind kind, const std::string& name, const Record& record, Origin origin) {
  tracks::Span span = span_of(kind, record, origin);
  span.name = name;
  common_.add("context", record.place.context);
  own_.add("bytes", record.bytes);
  if (record.end > record.begin) {
    own_.add("memory bandwidth (GB/s)", static_cast<double>(record.bytes) / to_ns(record.end - record.begin));
  }
  write_work(span, record);
}

void Spans::write(const KernelRecord& kernel, Origin origin) {
  tracks::Span span = span_of(SpanKind::kKernel, kernel, origin);
  span.name = demangled(kernel.name);
  const Description& description = description_of(kernel);
  (description.is_interned ? span.common_arguments : span.arguments) = description.arguments;
  for (const auto& [key, ticks] : {std::pair("queued (ns before start)", kernel.queued),
                                   std::pair("submitted (ns before start)", kernel.submitted)}) {
    if (is_timed(ticks, kernel.end)) own_.add(key, std::llround(to_ns(kernel.begin - std::min(ticks, kernel.begin))));
  }
  write_work(span, kernel);
}

void Spans::write(const CopyRecord& copy, Origin origin) {
  write_transfer(SpanKind::kCopy, copy_name(copy.route), copy, origin);
}

void Spans::write(const PeerCopyRecord& copy, Origin origin) {
  common_.add("fromDevice", copy.from_device).add("inDevice", copy.place.device).add("toDevice", copy.to_device);
  common_.add("fromContext", copy.from_context).add("inContext", copy.place.context).add("toContext", copy.to_context);
  write_transfer(SpanKind::kCopy, copy_name(copy.route), copy, origin);
}

void Spans::write(const MemsetRecord& memset, Origin origin) {
  write_transfer(SpanKind::kMemset, fmt::format("Memset ({})", memory_name(memset.memory)), memset, origin);
}

void Spans::write(const SyncRecord& sync, Origin origin, uint32_t ordinal, EventSource source) {
  tracks::Span span = span_of(SpanKind::kSync, sync, origin);
  span.name = word_for<5>({"Unknown Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"},
                          static_cast<uint32_t>(sync.type));
  span.track = track(ordinal, sync.stream);
  if (sync.type == SyncType::kEvent || sync.type == SyncType::kStreamWaitsForEvent) {
    if (source.correlation >= 0) {
      source.correlation = static_cast<int64_t>(stored_id(static_cast<uint32_t>(source.correlation)));
    }
    own_.add("wait_on_stream", source.stream)
        .add("wait_on_cuda_event_record_corr_id", source.correlation)
        .add("wait_on_cuda_event_id", sync.event);
  }
  common_.add("cuda_sync_kind", span.name).add("context", sync.context);
  put(span);
}

void Spans::write(const CallRecord& call, std::string_view name) {
  tracks::Span span = span_of(call.kind == Kind::kRuntimeCall ? SpanKind::kRuntimeCall : SpanKind::kDriverCall, call,
                              {.tid = call.tid});
  span.name = name;
  common_.add("cbid", call.id);
  put(span);
}

void Spans::write(const OverheadRecord& overhead) {
  tracks::write({.kind = SpanKind::kOverhead,
                 .track = tracks::other_track("CUPTI overhead"),
                 .name = overhead_name(overhead.cause),
                 .begin = static_cast<int64_t>(overhead.begin),
                 .end = static_cast<int64_t>(overhead.end)});
}

}  // namespace opscope::hooks::cupti
