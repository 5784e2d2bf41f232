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
  // Called when chunks are waiting, and with `periodic`, about once a second. `entries` are the marks since last time.
  virtual void update(std::string_view entries, bool periodic) = 0;
  // Called once, when every chunk is sealed. `crashed` says that the end of the run is evidence.
  virtual void finish(bool crashed) = 0;
};

std::unique_ptr<Store> make_store(Mode mode, const LiveFile& live, ChunkPool& pool, FileWriter& writer);

}  // namespace opscope::recording
