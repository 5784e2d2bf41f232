// Tells a signal that was sent to `opscope run` alone from one that its command has had too. The kernel does not say
// which it was, so a third process stands by in the same group: see programs/witness.c.
// For the single-threaded command-line program.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/file.hpp"
#include "cli/run/programs/witness.h"

namespace opscope::cli {

// systemd and Slurm signal a job's processes one after another, and this is how long they get to reach the witness.
inline constexpr int64_t kWitnessGraceNs = 50'000'000;

class SignalWitness {
 public:
  // Every signal must be blocked. If it cannot be started, it has seen nothing.
  explicit SignalWitness(std::vector<std::string> command);
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // Whether it got this signal too. Ask once for each, and no sooner than kWitnessGraceNs after it came.
  bool has_seen(const witnessed_signal& signal);

 private:
  struct Seen {
    witnessed_signal signal;
    bool matched;
  };

  void ask();

  File socket_;
  pid_t pid_ = -1;
  std::vector<Seen> seen_;
};

}  // namespace opscope::cli
