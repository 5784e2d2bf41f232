#include "trace/model/ending.hpp"

#include <fmt/format.h>

#include <array>

#include "recording/format/layout.hpp"

namespace opscope::trace {
namespace {

bool is_request(uint32_t signal) { return recording::Ending{recording::EndingKind::kSignal, signal}.is_orderly(); }

}  // namespace

bool Ending::is_crash() const {
  return kind == Kind::kUnknown || kind == Kind::kException || (kind == Kind::kSignal && !is_request(signal)) ||
         (kind == Kind::kExit && exit_status.value_or(0) != 0);
}

std::string_view name_of(Ending::Kind kind) {
  constexpr std::array<std::string_view, 6> kNames{"none", "stopped", "exit", "signal", "exception", "unknown"};
  return kNames[static_cast<size_t>(kind)];
}

std::string signal_name(uint32_t number) {
  // Indexed by Linux's signal numbers on x86-64 and Arm. The C library offers this lookup only from glibc 2.32 on.
  constexpr std::array<std::string_view, 31> kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                                                    "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                                                    "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                                                    "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS"};
  return number - 1 < kNames.size() ? fmt::format("SIG{}", kNames[number - 1]) : fmt::format("signal {}", number);
}

std::string describe(const Ending& ending) {
  switch (ending.kind) {
    case Ending::Kind::kNone:
      break;
    case Ending::Kind::kStopped:
      return "stopped the profiler";
    case Ending::Kind::kExit:
      if (!ending.exit_status) return "exited";
      return ending.is_crash() ? fmt::format("exited with status {}", *ending.exit_status) : "exited cleanly";
    case Ending::Kind::kSignal:
      return fmt::format("was {} by {}", is_request(ending.signal) ? "ended" : "killed", signal_name(ending.signal));
    case Ending::Kind::kException:
      return ending.exception.empty() ? "ended with an exception" : "ended with the exception " + ending.exception;
    case Ending::Kind::kUnknown:
      return "ended in a way that opscope could not record (by SIGKILL, or by another signal when not under `opscope "
             "run`), or this file is a copy made while it ran";
  }
  return "";
}

}  // namespace opscope::trace
