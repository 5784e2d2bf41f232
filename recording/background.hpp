// Starts opscope's own threads. Any thread may call it.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

namespace opscope {

// The thread has every signal blocked, so it never runs the job's handlers.
template <typename Run>
std::thread start_background_thread(const char* name, Run run) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      sigfillset(&all);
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
