#include "recording/store/recorder.hpp"

#include <unistd.h>

#include <cerrno>
#include <deque>
#include <filesystem>
#include <limits>
#include <random>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "recording/format/block.hpp"
#include "recording/format/journal.hpp"
#include "recording/format/records.hpp"
#include "recording/read/file_state.hpp"
#include "recording/store/disk.hpp"
#include "recording/write/channel.hpp"
#include "recording/write/gate.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::recording {
namespace {

// Writes what a reader needs even if the job dies at once: the header, the metadata, and two clock snapshots.
std::string write_opening(const File& file, const std::string& path, const RecorderSettings& settings,
                          const DiskBudget& budget, const LivePlan& plan) {
  std::string journal = make_metadata_entry("clock", choose_clock());
  journal += make_clock_entry();
  journal += make_metadata_entry("mode", name_of(settings.mode));
  if (settings.mode == Mode::kFlight) journal += make_entry(EntryKind::kLatestPart, {});
  for (const auto& [key, value] : settings.metadata) journal += make_metadata_entry(key, value);
  if (budget.cap() != kNoLimit) journal += make_metadata_entry("max_size_bytes", std::to_string(budget.cap()));
  journal += make_metadata_entry(kMinFreeKey, std::to_string(budget.min_free()));
  journal += make_metadata_entry("buffer_bytes", std::to_string(plan.chunk_count * kChunkSize));
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  journal += make_clock_entry();

  std::random_device random;
  const FileHeader header{kFileMagic, kFormatVersion, static_cast<uint32_t>(getpid()),
                          uint64_t{random()} << 32 | random()};
  std::string opening(bytes_of(header));
  append_block(opening, BlockKind::kJournal, {}, journal);
  if (!file.write_at(0, opening)) {
    throw Failure("{}: cannot write the recording: {}; free some space or choose another output", path,
                  describe_errno(errno));
  }
  return opening;
}

// Chooses the live file's size, and whether it may be beside the recording. On a small disk the default buffer shrinks
// so that the live file still fits there, because that disk may be the only one that outlives a container.
LivePlan plan_live_file(const std::string& path, const RecorderSettings& settings, const DiskBudget& budget) {
  constexpr uint64_t kMinDefault = 1 << 20;
  const uint64_t room = budget.first_room();
  const bool is_local =
      environment_variable("OPSCOPE_LIVE_DIR").empty() && !is_on_network(std::filesystem::path(path).parent_path());
  const bool beside = is_local && (settings.buffer_size || room >= 2 * kMinDefault);
  // A job may have hundreds of workers, so a worker whose live file must go to another disk also gets a small buffer.
  const bool shrinks = beside || (is_local && settings.family != 0);
  const uint64_t fitting =
      shrinks ? std::clamp(room / (settings.mode == Mode::kFlight ? 2 : 4), kMinDefault, kDefaultBufferSize)
              : kDefaultBufferSize;
  uint64_t size = settings.buffer_size.value_or(fitting);
  // In flight mode the whole ring must fit within max_size.
  if (settings.mode == Mode::kFlight && settings.disk.max_size != 0) size = std::min(size, settings.disk.max_size);
  return {.chunk_count = std::max(size, kMinBufferSize) / kChunkSize + (settings.has_channel ? 1 : 0) +
                         (settings.has_samples ? 1 : 0),
          .beside = beside,
          .on_small_disk = fitting < kDefaultBufferSize};
}

}  // namespace

Recorder::Recorder(File file, std::string path, const RecorderSettings& settings)
    : mode_(settings.mode),
      file_(std::move(file)),
      path_(std::move(path)),
      budget_(file_, path_, settings.disk, mode_ == Mode::kTrace || (mode_ == Mode::kFlight && !settings.buffer_size),
              !settings.buffer_size),
      plan_(plan_live_file(path_, settings, budget_)),
      opening_(write_opening(file_, path_, settings, budget_, plan_)),
      header_(read_struct<FileHeader>(opening_)),
      live_(live_path_of(path_), header_, settings.family != 0 ? settings.family : header_.id, plan_, budget_),
      pool_(live_, mode_ == Mode::kFlight),
      destination_{live_, pool_},
      writer_(file_, path_, opening_, budget_, live_, pool_, mode_ == Mode::kTrace, settings.on_lost),
      drain_(mode_, live_, pool_, writer_) {
  // The first store to a page faults, which would make some operator look slow, so the faults are taken here. Flight
  // mode uses every chunk; in other modes a drain that keeps up uses only a few batches. A child process skips this,
  // because it may end long before it has used that many chunks.
  if (settings.family == 0) live_.touch_chunks(mode_ == Mode::kFlight ? pool_.size() : 5 * ChunkPool::kMaxBatchSize);
  gate::attach(destination_);
  if (settings.has_channel) Channel::instance().attach(destination_, [this](auto entries) { drain_.post(entries); });
  NameTable::instance().mirror_to(&live_);
}

Recorder::~Recorder() {
  const Ticks stopped = gate::is_open() ? gate::close() : read_ticks();
  gate::detach();
  Channel::instance().detach();
  NameTable::instance().mirror_to(nullptr);
  drain_.finish({.ticks = stopped, .chunks = 0, .spans = 0, .flags = stop_flags_}, ending_);
  unlock(file_);
}

void Recorder::enable() {
  if (gate::is_open()) return;
  post_switch(EntryKind::kEnable, read_ticks());
  gate::open();
}

void Recorder::disable() {
  if (gate::is_open()) post_switch(EntryKind::kDisable, gate::close());
}

void Recorder::post_switch(EntryKind kind, Ticks ticks) {
  std::string entries = make_entry(kind, bytes_of(ticks));
  // The drain takes no clock snapshots while the profiler is disabled, so each enable and disable adds one.
  drain_.post(entries + make_clock_entry());
}

void Recorder::mark_step(uint64_t number) {
  if (mode_ != Mode::kStats) drain_.post(make_entry(EntryKind::kStep, bytes_of(StepEntry{read_ticks(), number})));
}

void Recorder::snapshot(std::string_view reason, bool whole, const std::function<void(std::string_view)>& write,
                        uint64_t since) const {
  // The pool is first compressed into memory, newest chunk first, so that the ring cannot overwrite chunks while we
  // wait for a slow disk. A chunk that the drain frees meanwhile is already in the file, which is copied afterwards.
  const StopEntry moment{.ticks = read_ticks(), .chunks = 0, .spans = 0, .flags = 0};
  const auto held = pool_.list();
  std::deque<std::string> blocks;
  ChunkEncoder encoder;
  const auto chunk = std::make_unique<Chunk>();
  for (const ChunkPool::Held& one : held) {
    if (!pool_.copy(one, *chunk)) continue;
    if ((chunk->header.flags & kSealed) == 0) chunk->header.spans = count_begins(*chunk);
    encoder.append_block(blocks.emplace_back(), *chunk);
  }
  const uint64_t tail =
      whole || mode_ != Mode::kTrace ? std::numeric_limits<uint64_t>::max() : pool_.size() * kChunkSize;
  const bool has_start = writer_.copy(tail, since, write);
  std::string journal = live_.journal() + make_metadata_entry("snapshot", reason);
  if (!has_start) journal += make_entry(EntryKind::kLatestPart, {});
  for (; !blocks.empty(); blocks.pop_back()) write(blocks.back());
  std::string closing;
  append_block(closing, BlockKind::kJournal, {}, journal);
  append_block(
      closing, BlockKind::kJournal, {},
      make_clock_entry() + make_entry(EntryKind::kLastRecords, {}) + make_entry(EntryKind::kStop, bytes_of(moment)));
  write(closing);
}

void Recorder::close_in_child() noexcept {
  live_.close_in_child();
  file_.close();
}

}  // namespace opscope::recording
