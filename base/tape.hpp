// A sequence of plain records that is written once and then read in order, any number of times. Tapes share a
// TapeStore, which keeps their first few megabytes in memory and the rest in an unnamed temporary file.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "base/scratch.hpp"

namespace opscope {

class TapeStore {
 public:
  struct Block {
    std::string bytes;  // Empty if the block is in the file.
    uint64_t offset = 0;
    size_t size = 0;
  };

  explicit TapeStore(size_t memory_bytes) : memory_left_(memory_bytes) {}

  // If the file cannot be written, the block stays in memory.
  Block store(std::string_view bytes) {
    if (bytes.size() > memory_left_ && !file_) file_ = scratch_file();
    if (bytes.size() > memory_left_ && file_ && file_.write_at(file_size_, bytes))
      return {"", std::exchange(file_size_, file_size_ + bytes.size()), bytes.size()};
    memory_left_ -= std::min(memory_left_, bytes.size());
    return {std::string(bytes), 0, bytes.size()};
  }

  // `out` must have room for block.size bytes.
  void load(const Block& block, char* out) const {
    if (!block.bytes.empty()) {
      std::memcpy(out, block.bytes.data(), block.size);
    } else if (!file_.read_at(block.offset, out, block.size)) {
      throw Failure("cannot read back a temporary file: {}; set TMPDIR to another folder", describe_errno(errno));
    }
  }

 private:
  size_t memory_left_;
  File file_;
  uint64_t file_size_ = 0;
};

template <typename Record>
class Tape {
  static_assert(std::is_trivially_copyable_v<Record>);

 public:
  void add(TapeStore& store, const Record& record) {
    tail_.push_back(record);
    if (tail_.size() * sizeof(Record) < kBlockBytes) return;
    full_.push_back(store.store({reinterpret_cast<const char*>(tail_.data()), tail_.size() * sizeof(Record)}));
    tail_.clear();
  }

  class Reader {
   public:
    Reader(const TapeStore& store, const Tape& tape) : store_(&store), tape_(&tape) {}

    // Returns null at the end. The record is valid until the next call of peek() after a skip().
    const Record* peek() { return at_ != end_ || load() ? at_ : nullptr; }
    void skip() { ++at_; }

   private:
    [[gnu::noinline]] bool load() {
      if (block_ > tape_->full_.size()) return false;
      const std::vector<Record>* records = &tape_->tail_;
      if (block_ < tape_->full_.size()) {
        loaded_.resize(tape_->full_[block_].size / sizeof(Record));
        store_->load(tape_->full_[block_], reinterpret_cast<char*>(loaded_.data()));
        records = &loaded_;
      }
      ++block_;
      at_ = records->data();
      end_ = at_ + records->size();
      return at_ != end_;
    }

    const TapeStore* store_;
    const Tape* tape_;
    size_t block_ = 0;
    std::vector<Record> loaded_;
    const Record* at_ = nullptr;
    const Record* end_ = nullptr;
  };

 private:
  static constexpr size_t kBlockBytes = 32 << 10;

  std::vector<TapeStore::Block> full_;
  std::vector<Record> tail_;
};

}  // namespace opscope
