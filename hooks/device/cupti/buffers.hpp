// The memory that CUPTI writes its records to. Any thread may call it.
//
// CUPTI asks for buffers and returns them while it holds locks of its own, so nothing here calls CUPTI under the lock.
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
  uint64_t number = 0;  // Counts all that were ever lent.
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
  // CUPTI's callbacks take no argument of ours, and can come at any time until the process ends.
  static Buffers& instance();
  static Library::Request request;
  static Library::Complete complete;
  // In the child of a fork, where the lock may be held.
  static void replace_in_child();

  // Only between these two are returned buffers kept.
  void open(const Library& library);
  void close();

  std::vector<Buffer> take_returned();
  // A busy GPU keeps a buffer until it is full, so its size decides how late the records come.
  void set_size(size_t bytes);

  // How many were lent since open(), and whether the first `count` of those are all back.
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
  size_t held_bytes_ = 0;  // Of both.
  size_t size_ = 0;
  uint64_t next_number_ = 0;
  uint64_t first_number_ = 0;
};

}  // namespace opscope::hooks::cupti
