// Writes samples as the changes since the previous sample, so that a thread that stays in one place costs nothing.
//
// Each chunk starts afresh and lists every thread again. A chunk can therefore be read alone, after flight mode's ring
// has overwritten the earlier ones.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "hooks/sampler/stack_reader.hpp"
#include "recording/format/sample_records.hpp"

namespace opscope::hooks::sampler {

struct ThreadSample {
  uint32_t tid = 0;
  std::string name;
  recording::ThreadState state = recording::ThreadState::kUnknown;
  int64_t core_wait_ns = 0;
  PythonStack stack;
  // The sampler sets these two, and the writer resets them.
  bool is_renamed = false;
  size_t unchanged_frames = 0;

  // What the writer last wrote.
  struct {
    uint64_t chunk = 0;
    uint32_t number = 0;
    recording::ThreadState state = recording::ThreadState::kUnknown;
    uint32_t innermost = 0;
    size_t first_frame = 0;
    std::vector<uint32_t> frames;
  } written;
};

class SampleWriter {
 public:
  struct Round {
    recording::Ticks ticks;
    std::span<ThreadSample* const> examined;  // The threads that may have changed.
    std::span<ThreadSample* const> all;
    const ThreadSample* gil_holder;
    uint64_t torn;
  };
  void write(const Round& round);
  // Call it before the thread's sample is destroyed.
  void end_thread(const ThreadSample& thread);
  // Notes that no sample was taken at this moment, so the previous one still stands.
  void skip(recording::Ticks ticks) { unwritten_until_ = ticks; }
  // Notes that nothing is known from the last sample until the next.
  void pause();

 private:
  struct FrameKey {
    uint32_t caller;
    SampledFrame frame;

    bool operator==(const FrameKey&) const = default;
  };
  struct HashFrameKey {
    size_t operator()(const FrameKey& key) const;
  };

  void put(recording::SampleChange kind, uint64_t value, std::initializer_list<uint64_t> more = {});
  uint32_t put_frame(uint32_t caller, SampledFrame frame);
  uint32_t put_stack(ThreadSample& thread);
  void put_thread(ThreadSample& thread);
  void put_round(const Round& round, std::span<ThreadSample* const> threads);
  void write_unwritten();

  std::string payload_;
  uint64_t chunk_ = 1;
  size_t room_ = 0;  // The bytes left in the chunk.
  uint32_t threads_ = 0;
  uint32_t gil_holder_ = 0;
  std::unordered_map<FrameKey, uint32_t, HashFrameKey> frames_;
  // Samples in which every thread stayed blocked are written later, as one record.
  recording::Ticks unwritten_until_ = 0;
  uint64_t unwritten_count_ = 0;
};

}  // namespace opscope::hooks::sampler
