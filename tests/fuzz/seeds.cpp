// Records a small job in each mode, and writes the recordings into a folder as inputs for the fuzzer.
#include <fcntl.h>

#include <cstdio>
#include <filesystem>
#include <thread>

#include "base/failure.hpp"
#include "hooks/operators/scopes.hpp"
#include "hooks/sampler/sample_writer.hpp"
#include "recording/live/live_reader.hpp"
#include "recording/read/reader.hpp"
#include "recording/store/recorder.hpp"
#include "recording/write/thread_names.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/support/folder.hpp"

namespace opscope::fuzz {
namespace {

using namespace recording;

// Seeds are kept short, because a mutation of a long input rarely hits a byte that matters.
constexpr size_t kMaxSeedWords = 48;

void save(const std::string& path, std::string_view bytes) {
  if (!File(path, O_WRONLY | O_CREAT | O_TRUNC).write(bytes)) {
    throw Failure("{}: cannot write it: {}", path, describe_errno(errno));
  }
}

std::string chunk_part(Part part, const Chunk& chunk) {
  const size_t words = std::min<size_t>(chunk.header.words, kMaxSeedWords);
  return make_part(part, bytes_of(chunk).substr(0, sizeof chunk.header + words * sizeof(Word)));
}

std::string entry_part(Part part, EntryKind kind, std::string_view body) {
  return make_part(part, bytes_of(static_cast<uint8_t>(kind)), body);
}

std::string parts_of(const std::string& path) {
  const Reader reader(path);
  std::string parts;
  if (const auto live = read_live_file(path, reader.contents().header.id)) {
    for_each_entry(live->journal + recording::entries_of(live->steps), [&](EntryKind kind, std::string_view body) {
      parts += kind == EntryKind::kName ? make_part(Part::kLiveName, body) : entry_part(Part::kLiveMark, kind, body);
    });
    for (const auto& chunk : live->chunks) parts += chunk_part(Part::kLiveChunk, *chunk);
  }
  const File file(path, O_RDONLY);
  const auto chunk = std::make_unique<Chunk>();
  ChunkDecoder decoder;
  std::string payload;
  for (uint64_t at = sizeof(FileHeader); const auto block = find_block(file, at, file.size());) {
    at = block->end();
    if (!read_payload(file, *block, payload)) continue;
    if (block->header.kind == BlockKind::kJournal) {
      for_each_entry(payload,
                     [&](EntryKind kind, std::string_view body) { parts += entry_part(Part::kEntry, kind, body); });
    } else if (block->header.kind == BlockKind::kStats) {
      parts += make_part(Part::kStats, block->summary.substr(0, 1), payload);
    } else {
      chunk->header = read_struct<ChunkHeader>(block->summary);
      if (decoder.decode(payload, {chunk->records.data(), chunk->header.words})) {
        parts += chunk_part(Part::kChunk, *chunk);
      }
    }
  }
  return parts + make_part(Part::kWindows, bytes_of(Windows{.from_ns = 300'000}));
}

Key begin_scope(std::string_view name) { return hooks::begin_keyed(Category::kScope, name); }

void run_operators(int count) {
  const NameId name = NameTable::instance().intern(Category::kOperator, "aten::add")->id;
  for (int call = 0; call < count; ++call) {
    gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) {
      writer.begin(name, &call);
      writer.end(&call);
    });
  }
}

// Two threads in one function: one runs, and the other waits for the GIL.
void take_sample(hooks::sampler::SampleWriter& writer, std::array<hooks::sampler::ThreadSample, 2>& threads) {
  NameTable& names = NameTable::instance();
  const FunctionEntry entry{names.add_recording_detail(DetailRoom::kFunctions, "train.py"), 1, 0};
  const NameId function = names.add_recording_detail(DetailRoom::kFunctions, std::string(bytes_of(entry)) + "step");
  const std::array all{threads.data(), &threads[1]};
  for (hooks::sampler::ThreadSample* thread : all) {
    const bool runs = thread == all[0];
    thread->tid = runs ? current_tid() : 1;
    thread->state = runs ? ThreadState::kRunning : ThreadState::kWaitingForGil;
    thread->core_wait_ns = runs ? 5000 : 0;
    thread->stack.frames.push_back({function, 2});
  }
  writer.write({read_ticks(), all, all, all[0], 1});
}

void run_job(Recorder& recorder, int operators) {
  hooks::sampler::SampleWriter samples;
  std::array<hooks::sampler::ThreadSample, 2> threads;
  recorder.enable();
  begin_scope("cut");
  recorder.disable();
  recorder.enable();
  begin_scope("never ends");
  for (uint64_t step = 1; step <= 3; ++step) {
    recorder.mark_step(step);
    const Key first = begin_scope("ends first");
    const Key second = begin_scope("ends on another thread");
    hooks::end_keyed(first);
    run_operators(operators);
    take_sample(samples, threads);
    std::thread([&] { hooks::end_keyed(second); }).join();
  }
}

void write_seeds(const std::string& corpus, Mode mode, int operators) {
  const tests::Folder folder;
  const std::string path = folder / "run.opscope";
  const std::string stem = fmt::format("{}/seed-{}-{}", corpus, name_of(mode), operators);
  RecorderSettings settings;
  settings.mode = mode;
  settings.has_channel = settings.has_samples = mode != Mode::kStats;
  settings.buffer_size = 5 * kChunkSize;
  std::string snapshot;
  {
    Recorder recorder(File(path, O_RDWR | O_CREAT), path, settings);
    run_job(recorder, operators);
    const std::string unfinished = parts_of(path);
    save(stem + "-killed", unfinished);
    save(stem + "-running", unfinished + make_part(Part::kLocked));
    recorder.snapshot("seed", true, [&](std::string_view bytes) { snapshot += bytes; });
  }
  save(folder / "snapshot", snapshot);
  save(stem + "-snapshot", parts_of(folder / "snapshot"));
  save(stem + "-stopped", parts_of(path));
  save(stem + "-two", parts_of(path) + make_part(Part::kNextFile) + parts_of(folder / "snapshot"));
  // Only a small job is also saved raw, because whole chunks take many times longer to read than the shortened parts.
  if (static_cast<size_t>(operators) < kMaxSeedWords) save(stem + "-raw", read_small_file(path));
}

}  // namespace
}  // namespace opscope::fuzz

int main(int argc, char** argv) try {
  using opscope::recording::Mode;
  if (argc != 2) throw opscope::BadUsage("name the folder for the seeds");
  std::filesystem::create_directories(argv[1]);
  for (const Mode mode : {Mode::kTrace, Mode::kFlight, Mode::kStats}) {
    // The larger job fills several chunks, and overflows the buffer.
    for (const int operators : {2, 4000}) opscope::fuzz::write_seeds(argv[1], mode, operators);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fuzz_seeds: %s\n", error.what());
  return 1;
}
