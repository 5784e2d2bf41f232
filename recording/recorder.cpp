#include "recording/recorder.hpp"

#include <unistd.h>

#include <cerrno>
#include <random>

#include "recording/block.hpp"
#include "recording/failure.hpp"
#include "recording/gate.hpp"
#include "recording/journal.hpp"
#include "recording/name_table.hpp"

namespace opscope::recording {
namespace {

// Writes what a reader needs even if the job dies at once: the header, the metadata, and two clock snapshots.
FileHeader write_opening(const File& file, const std::string& path, const RecorderSettings& settings) {
  std::string journal = make_metadata_entry("clock", choose_clock());
  journal += make_entry(EntryKind::kClock, bytes_of(take_clock_snapshot()));
  for (const auto& [key, value] : settings.metadata) journal += make_metadata_entry(key, value);
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  journal += make_entry(EntryKind::kClock, bytes_of(take_clock_snapshot()));

  std::random_device random;
  const FileHeader header{kFileMagic, kFormatVersion, static_cast<uint32_t>(getpid()),
                          uint64_t{random()} << 32 | random()};
  std::string opening(bytes_of(header));
  append_block(opening, BlockKind::kJournal, {}, journal);
  if (!file.write_at(0, opening)) {
    throw Failure("{}: cannot write the recording: {}; free some space or choose another output", path,
                  describe_errno(errno));
  }
  return header;
}

}  // namespace

Recorder::Recorder(File file, std::string path, const RecorderSettings& settings)
    : file_(std::move(file)),
      path_(std::move(path)),
      header_(write_opening(file_, path_, settings)),
      live_(live_path_of(path_), header_, settings.buffer_size / kChunkSize),
      pool_(live_.chunks()),
      destination_{live_, pool_},
      writer_(file_, path_, file_.size(), settings.max_size, live_),
      drain_(pool_, writer_) {
  gate::attach(destination_);
  NameTable::instance().mirror_to(&live_);
}

Recorder::~Recorder() {
  const Ticks stopped = gate::is_open() ? gate::close() : read_ticks();
  gate::detach();
  NameTable::instance().mirror_to(nullptr);
  drain_.finish(stopped);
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
  // The drain takes no snapshots while disabled, so each switch brings its own.
  drain_.post(entries + make_entry(EntryKind::kClock, bytes_of(take_clock_snapshot())));
}

void Recorder::close_in_child() noexcept {
  live_.close_in_child();
  file_.close();
}

}  // namespace opscope::recording
