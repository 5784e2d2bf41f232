// Starts opscope's own threads, with the job's signals blocked.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

namespace opscope {

// The new thread blocks signals, so that it never receives one meant for the job. The signals for its own faults stay
// unblocked. Otherwise the kernel would end the process without running a handler, such as faulthandler's, that reports
// where the fault was.
template <typename Run>
std::thread start_background_thread(const char* name, Run run) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };
  const Blocked inherited;
  return std::thread([name, run] {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

}  // namespace opscope
