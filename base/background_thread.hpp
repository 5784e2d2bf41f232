// Starts opscope's own threads. Any thread may call it.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

namespace opscope {

// The thread takes no signal that is meant for the job. Those of its own faults stay open: if they were blocked, the
// kernel would end the process without running a handler, such as faulthandler's, which says where the fault was.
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
