// The layouts of a recording and its live file. docs/format.md specifies them; change the two together.
#pragma once

#include <array>
#include <bit>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "recording/format/clock.hpp"

namespace opscope::recording {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

inline constexpr uint32_t kFormatVersion = 1;

using Magic = std::array<char, 8>;
inline constexpr Magic kFileMagic{'\x89', 'O', 'P', 'S', 'C', 'O', 'P', 'E'};
inline constexpr Magic kLiveMagic{'\x89', 'O', 'P', 'S', 'L', 'I', 'V', 'E'};

struct FileHeader {
  Magic magic;
  uint32_t version;
  uint32_t pid;
  uint64_t id;  // Random. The live file repeats it.
};

// ---- Blocks: the units of the file ----

inline constexpr uint32_t kBlockMagic = 0x4b4c42b7;
inline constexpr uint32_t kMaxPayloadSize = 16U << 20;

enum class BlockKind : uint16_t { kJournal = 1, kChunk = 2, kStats = 3 };

// Followed by an uncompressed summary, which is enough to index the file, and then by the payload.
struct BlockHeader {
  uint32_t magic;
  uint32_t header_crc;  // Of the fields below and the summary.
  BlockKind kind;
  uint16_t summary_size;
  uint32_t payload_size;
  uint32_t payload_crc;
};

// ---- The journal: facts that belong to no thread ----

enum class EntryKind : uint32_t {
  kName = 1,
  kClock = 2,
  kMetadata = 3,
  kEnable = 4,
  kDisable = 5,
  kLosses = 6,
  kStop = 7,
  kStep = 8,
  kLastRecords = 9,  // The file holds the chunks that threads were still writing.
  kLatestPart = 10,  // The start of the run is left out on purpose.
  kClockPair = 11,
  kDevice = 12,  // Its number, in 32 bits, and its properties as arguments.
  kEnding = 13,
  kModule = 14,  // The NameId of a module that was called.
};

struct EntryHeader {
  EntryKind kind;
  uint32_t size;
};

using NameId = uint32_t;
inline constexpr NameId kInlineName = 0;  // The text is in a kNameText record just before the begin.
inline constexpr size_t kMaxNameSize = 4096;

enum class Category : uint32_t {
  kOperator = 0,
  kScope = 1,
  kDetail = 2,  // Any bytes that records refer to: a track, a frame, a module, a kernel's name.
};

// Followed by the text.
struct NameEntry {
  NameId id;
  Category category;
};

// Spans whose begin was not stored, by cause.
struct Losses {
  uint64_t pool_empty;
  uint64_t write_failed;
  uint64_t max_size;
  uint64_t too_deep;
  uint64_t overwritten;  // By flight mode's ring. That is intended, so total() leaves it out.
  Ticks overwritten_until;

  uint64_t total() const { return pool_empty + write_failed + max_size + too_deep; }
  bool operator==(const Losses&) const = default;
};

enum StopFlag : uint64_t {
  kAtExit = 1,  // The recording stopped because the process was exiting.
  kFailed = 2,  // The process ended with an uncaught exception.
};

struct StopEntry {
  Ticks ticks;
  uint64_t chunks;  // Chunk blocks written, so that a reader can tell that one is missing.
  uint64_t spans;   // Begins in those chunks.
  uint64_t flags;
};

enum class EndingKind : uint32_t {
  kUnknown = 0,
  kExit = 1,
  kSignal = 2,
  kStopped = 3,  // The recording was stopped, and its live file had to stay.
};

// How the process ended. The process records this just before it ends, or its parent does afterwards.
struct Ending {
  EndingKind kind;
  uint32_t number;  // The exit status, or the signal.

  bool is_known() const { return kind != EndingKind::kUnknown; }
  // Whether the process succeeded or was asked to stop, as opposed to crashing.
  bool is_orderly() const {
    if (kind == EndingKind::kSignal) return number == SIGTERM || number == SIGINT || number == SIGHUP;
    return is_known() && number == 0;
  }
};

struct StepEntry {
  Ticks ticks;
  uint64_t number;  // Of the step that starts.
};

// Clock 0 counts ticks, and clock 1 monotonic nanoseconds. A tracer's own clock counts nanoseconds from any origin, and
// ClockPairs relate it to ticks.
using ClockId = uint16_t;
inline constexpr ClockId kTicksClock = 0;
inline constexpr ClockId kMonotonicClock = 1;
inline constexpr ClockId kFirstOwnClock = 16;

// The clock read `ns` at some moment from `earliest` to `width` ticks later.
struct ClockPair {
  int64_t ns;
  Ticks earliest;
  uint32_t width;
  uint32_t clock;
};

// ---- Records: what a thread appends ----

using Word = uint64_t;

// The top two bits give the payload: 0 to 2 words, or 3 for as many bytes as the argument says.
enum class RecordKind : uint8_t {
  kBegin = 0x01,        // Argument: name.
  kEnd = 0x02,          // Argument: position in the thread's stack.
  kCut = 0x03,          // Ends every open span, as cut.
  kTime = 0x41,         // Payload: ticks.
  kBeginKeyed = 0x42,   // Argument: name. Payload: key.
  kDetach = 0x43,       // Argument: position. Payload: key. The span leaves the stack and stays open.
  kEndDetached = 0x44,  // Payload: key. May be on any thread.
  kNameText = 0xc1,     // Payload: a category byte and the text.
  kOpenSpans = 0xc2,    // Payload: an OpenSpan for each span that is open at the chunk's start, outermost first.

  // These describe the innermost open span. Outputs and kForward come just before its end, the rest after its begin.
  kStack = 0x04,
  kModule = 0x05,
  kKnownInputs = 0x06,   // Argument: a detail that holds what kInputs would.
  kKnownOutputs = 0x07,  // Likewise.
  kForward = 0x45,
  kBackward = 0x81,
  kInputs = 0xc3,
  kOutputs = 0xc4,
  kCollective = 0xc6,
  kArguments = 0xc7,  // Of a scope. track_records.hpp has their layout.
  kTaskScope = 0x47,  // Payload: the key of the task's scope around this one, or 0. The thread now works for this one.

  kAllocation = 0xc5,
  kWorksFor = 0x48,  // Payload: the key of a task's scope, or 0.

  // These are in the channel. track_records.hpp has their layouts.
  kTrackSpan = 0xc8,
  kCounter = 0xc9,
  kTracerLoss = 0x46,  // Payload: how many spans a tracer lost.

  // These are in the sampler's chunks. sample_records.hpp has their layouts.
  kSamples = 0xca,
  kSamplesPaused = 0x08,  // Nothing is known from the previous record until the next.
};

inline constexpr size_t kMaxRecordBytes = 12 << 10;

// The first half of a record's word.
using Head = uint32_t;
constexpr Head make_head(RecordKind kind, uint32_t argument) { return (argument << 8) + static_cast<Head>(kind); }
constexpr Word make_record(RecordKind kind, uint32_t argument, Ticks delta) {
  return make_head(kind, argument) | delta << 32;
}
constexpr Head head_of(Word record) { return static_cast<Head>(record); }
constexpr RecordKind kind_of(Word record) { return static_cast<RecordKind>(record & 0xff); }
constexpr uint32_t argument_of(Word record) { return head_of(record) >> 8; }
constexpr Ticks delta_of(Word record) { return record >> 32; }
constexpr size_t words_for(size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); }
constexpr size_t payload_words_of(Word record) {
  const size_t size_class = (record >> 6) & 3;
  return size_class == 3 ? words_for(argument_of(record)) : size_class;
}

// Identifies an open span. An odd key is unique in the recording, and its span may end anywhere.
// An even key is an address that means nothing to a reader, and its span ends on the thread that began it.
using Key = uint64_t;
constexpr bool is_keyed(Key key) { return (key & 1) != 0; }

struct OpenSpan {
  Key key;
  Ticks begin;
  uint64_t ordinal;  // How many spans the thread had begun before this one.
  NameId name;
  uint32_t task;  // 0, or a number for the cooperative task that began it. It means nothing to a reader.
};

inline constexpr uint32_t kMaxDepth = 16384;
inline constexpr uint32_t kMaxRestatedSpans = 128;

// ---- Chunks: a run of one thread's records ----

inline constexpr size_t kChunkSize = 32 << 10;

enum ChunkFlag : uint32_t {
  kSealed = 1,       // The thread has moved on: `last` and `spans` are set.
  kAfterGap = 2,     // Records were dropped just before this chunk.
  kFinal = 4,        // The thread or the recording ended: nothing was lost after this chunk.
  kHasDetached = 8,  // It holds a kDetach or a kEndDetached.
};

// The writer number of the channel, whose chunks hold the records that belong to no thread's stack.
inline constexpr uint32_t kChannelWriter = 0xffffffff;
// The writer number of the samples of threads' stacks and states.
inline constexpr uint32_t kSampleWriter = 0xfffffffe;

constexpr bool is_thread_writer(uint32_t writer) { return writer != 0 && writer < kSampleWriter; }

struct ChunkHeader {
  uint32_t writer;  // Numbers the threads of a recording from 1. In the live file, 0 marks a free chunk.
  uint32_t words;   // In use.
  uint64_t sequence;
  Ticks first;
  Ticks last;
  uint64_t spans_before;    // Begun on this thread before the chunk, stored or not.
  uint64_t dropped_before;  // How many of those were dropped because the pool was empty.
  uint32_t spans;
  uint32_t depth;  // Spans open when the chunk starts.
  uint32_t flags;
  uint32_t tid;
  std::array<char, 64> thread_name;
};

inline constexpr size_t kChunkWords = (kChunkSize - sizeof(ChunkHeader)) / sizeof(Word);

struct Chunk {
  ChunkHeader header;
  std::array<Word, kChunkWords> records;
};

// ---- The live file ----

inline constexpr size_t kLiveHeaderSize = 4096;
inline constexpr size_t kLiveNamesSize = 18 << 18;

// A small journal entry in one of the live file's two rings.
struct Mark {
  EntryKind kind;  // 0 in an unused slot.
  uint32_t crc;    // Of the body, which a reader may catch half written.
  std::array<char, 24> body;
};

// Clock snapshots have a ring of their own, so that a rush of steps cannot push them out.
inline constexpr size_t kClockMarks = 512;
inline constexpr size_t kMarks = 16384;

// The state that a process publishes for its children, which switch on and off with it.
enum StateFlag : uint64_t {
  kSwitchedOff = 1,
  kOutsideSteps = 2,
  kBusy = 4,  // The process watches for hangs, and has run operators recently.
};

// Followed, at kLiveHeaderSize, by names and other lasting entries, then by the marks, and then by the chunks.
struct LiveHeader {
  FileHeader file;
  uint64_t family;  // The id of the first recording among this process's ancestors, or its own.
  uint64_t names_size;
  uint64_t names_used;
  uint64_t mark_count;
  uint64_t chunk_count;
  Losses losses;
  uint64_t state;
  Ending ending;
};

inline std::string live_path_of(std::string_view recording_path) { return std::string(recording_path) + ".live"; }

static_assert(sizeof(FileHeader) == 24 && sizeof(BlockHeader) == 20 && sizeof(OpenSpan) == 32);
static_assert(sizeof(ChunkHeader) == 128 && sizeof(Chunk) == kChunkSize && sizeof(LiveHeader) == 128 &&
              sizeof(Mark) == 32 && sizeof(ClockPair) == 24);

}  // namespace opscope::recording
