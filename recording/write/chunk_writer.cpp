#include "recording/write/chunk_writer.hpp"

#include <algorithm>
#include <cstring>

#include "recording/write/thread_names.hpp"

namespace opscope::recording {
namespace {

constexpr size_t kTimeWords = 2;

static_assert(1 + words_for(kMaxRestatedSpans * sizeof(OpenSpan)) + kTimeWords + 4 + words_for(kMaxRecordBytes) <
                  kChunkWords * 2 / 3,
              "a new chunk must have room for the largest record");

}  // namespace

bool ChunkWriter::reserve(size_t words, Ticks now, std::span<const OpenSpan> open) noexcept {
  now = std::max(now, last_);  // A thread that moves to another core can see its counter step back a little.
  if (used_ + kTimeWords + words > kChunkWords) {
    change_chunk(now, open);
    return chunk_ != nullptr;
  }
  // The next record carries the time delta. A full time is stored only if the delta does not fit in 32 bits.
  if (((now - last_) >> 32) != 0) {
    put(RecordKind::kTime, 0, {now});
  } else {
    pending_delta_ = now - last_;
  }
  last_ = now;
  return true;
}

void ChunkWriter::put(RecordKind kind, uint32_t argument) noexcept {
  const Word record = make_record(kind, argument, std::exchange(pending_delta_, 0));
  chunk_->records[used_] = record;
  prefetch_ahead(*chunk_, used_);
  set_used(*chunk_, used_ + 1 + payload_words_of(record));
}

void ChunkWriter::put(RecordKind kind, uint32_t argument, std::initializer_list<Word> payload) noexcept {
  std::copy(payload.begin(), payload.end(), &chunk_->records[used_] + 1);
  put(kind, argument);
}

void ChunkWriter::put_bytes(RecordKind kind, std::string_view head, std::string_view tail) noexcept {
  const size_t size = head.size() + tail.size();
  chunk_->records[used_ + words_for(size)] = 0;  // The padding.
  char* payload = reinterpret_cast<char*>(&chunk_->records[used_ + 1]);
  std::copy(tail.begin(), tail.end(), std::copy(head.begin(), head.end(), payload));
  put(kind, static_cast<uint32_t>(size));
}

void ChunkWriter::count_dropped_span() noexcept {
  ++dropped_;
  destination_->live.count_loss(&Losses::pool_empty, 1);
}

void ChunkWriter::set_chunk(Chunk* chunk) noexcept {
  chunk_ = chunk;
  __atomic_store_n(&used_, chunk != nullptr ? 0 : kChunkWords, __ATOMIC_RELAXED);
}

[[gnu::noinline]] void ChunkWriter::change_chunk(Ticks now, std::span<const OpenSpan> open) noexcept {
  Chunk* const full = chunk_;
  last_ = now;
  const ChunkHeader sealed = full != nullptr ? sealed_header(0) : ChunkHeader{};
  set_chunk(destination_->pool.take());
  if (chunk_ != nullptr) {
    if (number_ == 0) number_ = destination_->writers.fetch_add(1, std::memory_order_relaxed) + 1;
    header_ = {.writer = number_,
               .words = 0,
               .sequence = sequence_++,
               .first = now,
               .last = 0,
               .spans_before = spans_,
               .dropped_before = dropped_,
               .spans = 0,
               .depth = static_cast<uint32_t>(open.size()),
               .flags = in_gap_ ? kAfterGap : 0U,
               .tid = tid_,
               .thread_name = ThreadNames::instance().name_of(tid_)};
    // Copy every field but `writer`. A snapshot may be reading that field, so it is published last.
    constexpr size_t kRest = offsetof(ChunkHeader, words);
    std::memcpy(reinterpret_cast<char*>(chunk_) + kRest, bytes_of(header_).data() + kRest, sizeof header_ - kRest);
    if (!open.empty()) {
      const auto restated = open.first(std::min<size_t>(open.size(), kMaxRestatedSpans));
      put_bytes(RecordKind::kOpenSpans, {reinterpret_cast<const char*>(restated.data()), restated.size_bytes()});
    }
    publish(chunk_->header.writer, number_);
  }
  in_gap_ = chunk_ == nullptr;
  // The old chunk is sealed last. Then, whenever the process dies, some unsealed chunk lists the spans that are open.
  if (full != nullptr) destination_->pool.seal(full, sealed);
}

ChunkHeader ChunkWriter::sealed_header(uint32_t flags) const noexcept {
  ChunkHeader header = header_;
  header.words = static_cast<uint32_t>(used_);
  header.last = last_;
  header.spans = static_cast<uint32_t>(spans_ - header.spans_before);
  header.flags |= flags | kSealed;
  if ((flags & kFinal) != 0) {
    const ThreadName name = ThreadNames::instance().name_of(tid_);
    if (name[0] != '\0') header.thread_name = name;
  }
  return header;
}

void ChunkWriter::switch_to(Destination* destination) noexcept {
  if (chunk_ != nullptr) destination_->pool.seal(chunk_, sealed_header(kFinal));
  set_chunk(nullptr);
  destination_ = destination;
  if (tid_ != 0) number_ = 0;
  last_ = spans_ = sequence_ = dropped_ = pending_delta_ = 0;
  in_gap_ = false;
}

}  // namespace opscope::recording
