// How a recorded run ended, and the words for it. Plain data and functions: any thread may use them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opscope::trace {

struct Ending {
  enum class Kind : uint8_t {
    kNone,     // Another profiler's file, a snapshot, or a recording that is still being written.
    kStopped,  // The job stopped the profiler, and went on.
    kExit,
    kSignal,
    kException,
    kUnknown,  // The process is gone, and nothing saw how it ended.
  };

  Kind kind = Kind::kNone;
  std::optional<uint32_t> exit_status{};
  uint32_t signal = 0;
  std::string exception{};  // Its type and message.

  // False for the endings that somebody asked for: an exit with status 0, SIGTERM, SIGINT and SIGHUP.
  bool is_crash() const;
};

// The value of `kind` in JSON.
std::string_view name_of(Ending::Kind kind);
// As in "SIGTERM".
std::string signal_name(uint32_t number);
// Completes "The job ...", as in "was killed by SIGKILL". Empty for kNone.
std::string describe(const Ending& ending);

}  // namespace opscope::trace
