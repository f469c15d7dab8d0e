#include "platform/fork.h"

#include <pthread.h>

#include <chrono>
#include <thread>

namespace tops {
namespace {

// Not std::recursive_mutex, which only its owner may try to unlock.
pthread_mutex_t mutex;

void make_mutex() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

// It gives up after some 10 seconds, since a plugin that is starting may need a lock that the forking thread
// has: Python's, or before glibc 2.36 that of pthread_atfork.
void before_fork() {
  for (int i = 0; i < 10000 && pthread_mutex_trylock(&mutex) != 0; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// When the library is loaded, so that no first call can race with it.
[[gnu::constructor]] void watch_forks() {
  make_mutex();
  pthread_atfork(
      before_fork, [] { pthread_mutex_unlock(&mutex); }, make_mutex);
}

}  // namespace

ForkDelay::ForkDelay() noexcept { pthread_mutex_lock(&mutex); }
ForkDelay::~ForkDelay() { pthread_mutex_unlock(&mutex); }

}  // namespace tops
