#include "platform/locks.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <new>

#include "platform/fork.h"

namespace tops {
namespace {

std::atomic<int> generation = 0;

// Never destroyed: other threads may still record while the process exits.
alignas(std::shared_mutex) std::array<std::byte, sizeof(std::shared_mutex)> gate_bytes;
std::shared_mutex* gate = nullptr;

// A child's thread does not count as the one that locked the gate, so it starts a new one.
void start_process() {
  ++generation;
  gate = new (gate_bytes.data()) std::shared_mutex;
}

std::shared_mutex& watch_forks() {
  made_once([] {
    start_process();
    if (pthread_atfork([] { gate->lock(); }, [] { gate->unlock(); }, start_process) != 0)
      throw std::bad_alloc();
    return true;
  });
  return *gate;
}

}  // namespace

int fork_generation() { return generation; }

ForkDelayingLock::ForkDelayingLock(std::mutex& mutex) : fork_(watch_forks()), lock_(mutex) {}

}  // namespace tops
