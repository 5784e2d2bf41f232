#include "cli/run/signal_witness.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "base/process.hpp"
#include "cli/installation.hpp"
#include "cli/run/child.hpp"

namespace opscope::cli {
namespace {

// On a busy machine, we may handle a signal up to this much later than the witness did.
constexpr int64_t kMaxWitnessLeadNs = 10'000'000'000;

}  // namespace

SignalWitness::SignalWitness(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  File ours = File::adopt(ends[0]);
  const File theirs = File::adopt(ends[1]);
  command.insert(command.begin(), "(signal witness)");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);
  std::array<char*, 1> no_variables{};
  const std::string program = install_prefix() / "libexec/signal-witness";
  if (posix_spawn(&pid_, program.c_str(), &actions, nullptr, c_words(command).data(), no_variables.data()) == 0)
    socket_ = std::move(ours);
  posix_spawn_file_actions_destroy(&actions);
}

SignalWitness::~SignalWitness() {
  // The witness may have been reaped along with the orphans, and another process may have its pid by now.
  if (!socket_ || waitpid(pid_, nullptr, WNOHANG) != 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void SignalWitness::ask() {
  if (!socket_ || send(socket_.descriptor(), "?", 1, MSG_NOSIGNAL) != 1) return;
  for (witnessed_signal signal{};; seen_.push_back({signal, false})) {
    // If the whole group was stopped and only we were continued, the witness cannot answer until it is continued too.
    for (pollfd answer{socket_.descriptor(), POLLIN, 0}; poll(&answer, 1, 200) == 0;) {
      if (is_stopped(pid_)) kill(pid_, SIGCONT);
    }
    if (read(socket_.descriptor(), &signal, sizeof signal) != sizeof signal || signal.number == 0) return;
  }
}

bool SignalWitness::has_seen(const witnessed_signal& signal) {
  ask();
  std::erase_if(seen_,
                [&](const Seen& old) { return signal.monotonic_ns - old.signal.monotonic_ns > kMaxWitnessLeadNs; });
  const auto is_same = [&](const Seen& seen) {
    return seen.signal.number == signal.number && seen.signal.sender == signal.sender;
  };
  const auto is_close = [&](const Seen& seen) {
    return seen.signal.number == signal.number && signal.number < SIGRTMIN &&
           std::abs(seen.signal.monotonic_ns - signal.monotonic_ns) < kWitnessGraceNs / 5;
  };
  // Signals of one kind that arrive close together count as one, because the kernel merges a signal with a pending one
  // of the same kind, and may do so in one process but not the other. For example, `timeout` signals its child and then
  // at once the whole group.
  bool found = false;
  for (Seen& seen : seen_) {
    if (is_close(seen)) found = seen.matched = true;
  }
  if (found) return true;
  const auto earliest = std::ranges::find_if(seen_, [&](const Seen& seen) { return is_same(seen) && !seen.matched; });
  if (earliest == seen_.end()) return false;
  *earliest = {signal, true};
  return true;
}

}  // namespace opscope::cli
