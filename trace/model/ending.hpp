// How a recorded run ended (an exit, a signal, an exception and so on), and how messages describe that.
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
    kUnknown,  // The process is gone, and how it ended was not recorded.
  };

  Kind kind = Kind::kNone;
  std::optional<uint32_t> exit_status{};
  uint32_t signal = 0;
  std::string exception{};  // The exception's type and message.

  // Whether the run failed. Deliberate endings do not count: an exit with status 0, SIGTERM, SIGINT and SIGHUP.
  bool is_crash() const;
};

// Returns the value of `kind` in JSON output.
std::string_view name_of(Ending::Kind kind);
// Returns a name such as "SIGTERM".
std::string signal_name(uint32_t number);
// Returns the words that follow "The job", such as "was killed by SIGKILL". Empty for kNone.
std::string describe(const Ending& ending);

}  // namespace opscope::trace
