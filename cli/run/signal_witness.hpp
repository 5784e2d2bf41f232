// Finds out whether a signal was sent only to `opscope run`, or to its command too. The kernel does not say, so a third
// process, the *witness*, waits in the same process group and reports its signals: see programs/witness.c.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/file.hpp"
#include "cli/run/programs/witness.h"

namespace opscope::cli {

// How long to wait for a signal to reach the witness. systemd and Slurm signal a job's processes one after another.
inline constexpr int64_t kWitnessGraceNs = 50'000'000;

class SignalWitness {
 public:
  // Every signal must be blocked. If the witness cannot be started, has_seen() always returns false.
  explicit SignalWitness(std::vector<std::string> command);
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // Whether the witness got this signal too. Ask once per signal, at least kWitnessGraceNs after the signal arrived.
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
