// The buffers that opscope lends to CUPTI for its records, within a fixed total size. Any thread may call Buffers.
//
// CUPTI requests and returns buffers while it holds its own locks, so nothing here calls CUPTI while holding ours.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "hooks/device/cupti/library.hpp"

namespace opscope::hooks::cupti {

struct Buffer {
  std::unique_ptr<uint64_t[]> words;  // Records are aligned to 8 bytes.
  size_t size = 0;
  size_t used = 0;
  uint64_t number = 0;  // The buffer's serial number, among all that this process has lent.
  bool is_spare = false;

  template <typename Visit>
  void for_each_record(const Library& library, Visit visit) const {
    void* record = nullptr;
    while (used > 0 && library.next_record(reinterpret_cast<uint8_t*>(words.get()), used, &record) == 0) {
      visit(read_record<Kind>(record), record);
    }
  }
};

class Buffers {
 public:
  // A singleton, because CUPTI's callbacks take no user argument, and can come at any time until the process ends.
  static Buffers& instance();
  static Library::Request request;
  static Library::Complete complete;
  // Replaces the instance in a forked child, where the old instance's lock may be held.
  static void replace_in_child();

  // Buffers that CUPTI returns are kept for reading only between open() and close().
  void open(const Library& library);
  void close();

  std::vector<Buffer> take_returned();
  // Sets the size of new buffers. While the GPU is busy, CUPTI keeps a buffer until it is full, so the size decides how
  // late the records arrive.
  void set_size(size_t bytes);

  // lent() returns how many buffers were lent since open(). are_back() returns whether CUPTI has returned all of the
  // first `count` of them.
  uint64_t lent();
  bool are_back(uint64_t count);

 private:
  std::pair<uint8_t*, size_t> lend();
  Buffer take_back(const uint8_t* bytes, size_t used);

  std::mutex mutex_;
  std::shared_ptr<const Library> library_;
  bool may_refuse_ = false;
  bool is_open_ = false;
  std::map<const void*, Buffer> out_;
  std::vector<Buffer> returned_;
  size_t held_bytes_ = 0;  // The total size of out_ and returned_.
  size_t size_ = 0;
  uint64_t next_number_ = 0;
  uint64_t first_number_ = 0;
};

}  // namespace opscope::hooks::cupti
