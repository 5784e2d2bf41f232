#include "recording/store/store.hpp"

#include <algorithm>
#include <vector>

#include "recording/stats/stats_aggregator.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::recording {
namespace {

// While the file cannot be written, the latest chunks wait in the live file, so that the end of the run is never lost.
class TraceStore : public Store {
 public:
  TraceStore(ChunkPool& pool, FileWriter& writer) : pool_(pool), writer_(writer) { waiting_.reserve(pool.size()); }

  void update(std::string_view entries, bool /*periodic*/) override {
    writer_.add_entries(entries);
    // Each turn handles a limited number of chunks, so that clock snapshots are taken even if the job outruns the disk.
    write_chunks(pool_.size() / 8 + 1);
    writer_.write_journal();
  }

  void finish(bool crashed) override {
    write_chunks(pool_.size());
    writer_.write_last(waiting_, crashed);
  }

 private:
  void write_chunks(size_t limit) {
    while (limit > 0) {
      const size_t wanted = std::min(limit, ChunkPool::kMaxBatchSize);
      size_t count = 0;
      for (Chunk* chunk = nullptr; count < wanted && (chunk = pool_.collect()) != nullptr; ++count)
        waiting_.push_back(chunk);
      write_waiting();
      if (count < wanted) return;
      limit -= count;
    }
    pool_.wake();
  }

  void write_waiting() {
    for (size_t written = 1; written > 0 && !waiting_.empty(); release(written))
      written = writer_.write_chunks(std::span(waiting_).first(std::min(waiting_.size(), ChunkPool::kMaxBatchSize)));
    while (waiting_.size() > writer_.chunks_to_keep()) {
      writer_.drop(waiting_.front());
      release(1);
    }
  }

  void release(size_t count) {
    for (Chunk* chunk : std::span(waiting_).first(count)) pool_.recycle(chunk);
    waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<ptrdiff_t>(count));
  }

  ChunkPool& pool_;
  FileWriter& writer_;
  std::vector<Chunk*> waiting_;  // Oldest first.
};

// The ring and the marks stay in the live file until the stop.
class FlightStore : public Store {
 public:
  FlightStore(const LiveFile& live, ChunkPool& pool, FileWriter& writer) : live_(live), pool_(pool), writer_(writer) {}

  void update(std::string_view /*entries*/, bool /*periodic*/) override {}

  void finish(bool crashed) override {
    writer_.add_entries(live_.mark_entries());
    std::vector<Chunk*> ring;
    while (Chunk* chunk = pool_.collect()) ring.push_back(chunk);
    writer_.write_last(ring, crashed || !live_.is_childs());
  }

 private:
  const LiveFile& live_;
  ChunkPool& pool_;
  FileWriter& writer_;
};

// After a chunk is added to the table, it is kept until a table that includes it is stored, so that a crash loses
// nothing.
class StatsStore : public Store {
 public:
  StatsStore(const LiveFile& live, ChunkPool& pool, FileWriter& writer)
      : live_(live),
        pool_(pool),
        writer_(writer),
        folder_({}, [](NameId id) { return NameTable::instance().is_scope(id); }) {
    folded_.reserve(pool.size());
  }

  void update(std::string_view /*entries*/, bool periodic) override {
    fold(batch_);
    if (folded_.size() >= batch_) pool_.wake();
    if (!folded_.empty() && (periodic || folded_.size() >= batch_ || pool_.is_running_out())) store();
  }

  void finish(bool /*crashed*/) override {
    writer_.start_closing();
    fold(pool_.size());
    store();
  }

 private:
  void fold(size_t limit) {
    for (Chunk* chunk = nullptr; folded_.size() < limit && (chunk = pool_.collect()) != nullptr;) {
      folded_.push_back(chunk);
      if (const Chunk* copy = writer_.read_chunk(chunk)) {
        unstored_spans_ += copy->header.spans;
        folder_.add(*copy);
      }
    }
  }

  void store() {
    const std::string table = folder_.table().encode();
    if (writer_.write_stats(table, unstored_spans_)) unstored_spans_ = 0;
    batch_ = batch_for(table.size() + live_.name_entries().size());
    for (Chunk* chunk : folded_) pool_.recycle(chunk);
    folded_.clear();
  }

  // How many chunks to add before storing the table again. A large table is stored less often.
  size_t batch_for(size_t stored_bytes) const {
    return std::min(3 * ChunkPool::kMaxBatchSize + stored_bytes / 2048, pool_.size() / 4 + 1);
  }

  const LiveFile& live_;
  ChunkPool& pool_;
  FileWriter& writer_;
  size_t batch_ = batch_for(0);
  StatsAggregator folder_;
  std::vector<Chunk*> folded_;
  uint64_t unstored_spans_ = 0;
};

}  // namespace

std::unique_ptr<Store> make_store(Mode mode, const LiveFile& live, ChunkPool& pool, FileWriter& writer) {
  if (mode == Mode::kFlight) return std::make_unique<FlightStore>(live, pool, writer);
  if (mode == Mode::kStats) return std::make_unique<StatsStore>(live, pool, writer);
  return std::make_unique<TraceStore>(pool, writer);
}

}  // namespace opscope::recording
