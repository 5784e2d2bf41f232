// What the drain does with sealed chunks: one implementation per mode. Only the drain thread calls it.
#pragma once

#include <memory>
#include <string_view>

#include "recording/store/file_writer.hpp"
#include "recording/write/chunk_pool.hpp"

namespace opscope::recording {

enum class Mode { kTrace, kFlight, kStats };

constexpr std::string_view name_of(Mode mode) {
  return mode == Mode::kTrace ? "trace" : (mode == Mode::kFlight ? "flight" : "stats");
}

class Store {
 public:
  virtual ~Store() = default;
  // Called when chunks are waiting, and about once a second with `periodic` set. `entries` are the new journal entries.
  virtual void update(std::string_view entries, bool periodic) = 0;
  // Called once, when every chunk is sealed. With `crashed`, the last chunks are kept even if the disk is full.
  virtual void finish(bool crashed) = 0;
};

std::unique_ptr<Store> make_store(Mode mode, const LiveFile& live, ChunkPool& pool, FileWriter& writer);

}  // namespace opscope::recording
