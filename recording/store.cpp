#include "recording/store.hpp"

#include "recording/name_table.hpp"
#include "recording/stats_folder.hpp"

namespace opscope::recording {
namespace {

class TraceStore : public Store {
 public:
  TraceStore(ChunkPool& pool, FileWriter& writer) : pool_(pool), writer_(writer) {}

  void update(std::string_view entries, bool /*periodic*/) override {
    writer_.add_entries(entries);
    // A bounded turn, so that clock snapshots are taken even if the job outruns the disk.
    write_chunks(pool_.size() / 8 + 1);
    writer_.write_journal();
  }

  void finish() override { write_chunks(pool_.size()); }

 private:
  void write_chunks(size_t limit) {
    for (; limit > 0; --limit) {
      Chunk* chunk = pool_.collect();
      if (chunk == nullptr) return;
      writer_.write_chunk(*chunk);
      pool_.recycle(chunk);
    }
    pool_.wake();
  }

  ChunkPool& pool_;
  FileWriter& writer_;
};

// The ring and the marks stay in the side file until the stop.
class FlightStore : public Store {
 public:
  FlightStore(const LiveFile& live, ChunkPool& pool, FileWriter& writer) : live_(live), pool_(pool), writer_(writer) {}

  void update(std::string_view /*entries*/, bool /*periodic*/) override {}

  void finish() override {
    writer_.add_entries(live_.mark_entries());
    writer_.write_journal();
    writer_.write_ring([this] { return pool_.collect(); });
  }

 private:
  const LiveFile& live_;
  ChunkPool& pool_;
  FileWriter& writer_;
};

// A folded chunk is kept until a table that includes it is stored, so that a crash loses nothing.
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

  void finish() override {
    fold(pool_.size());
    store();
  }

 private:
  void fold(size_t limit) {
    for (Chunk* chunk = nullptr; folded_.size() < limit && (chunk = pool_.collect()) != nullptr;) {
      folded_.push_back(chunk);
      unstored_spans_ += chunk->header.spans;
      folder_.add(*chunk);
    }
  }

  void store() {
    const std::string table = folder_.table().encode();
    if (writer_.write_stats(table, unstored_spans_)) unstored_spans_ = 0;
    // Few chunks in turn stay in the processor's cache. A large table is worth storing less often.
    batch_ = std::min(kSmallestBatch + (table.size() + live_.name_entries().size()) / 2048, pool_.size() / 4 + 1);
    for (Chunk* chunk : folded_) pool_.recycle(chunk);
    folded_.clear();
  }

  static constexpr size_t kSmallestBatch = 8;

  const LiveFile& live_;
  ChunkPool& pool_;
  FileWriter& writer_;
  size_t batch_ = kSmallestBatch;
  StatsFolder folder_;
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
