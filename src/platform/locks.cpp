#include "platform/locks.h"

#include <pthread.h>

#include <array>
#include <memory>
#include <thread>

#include "base/error.h"
#include "platform/fork.h"

namespace tops {
namespace {

// One more in a child than in its parent.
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

struct PerProcessMutex::Instance {
  int made_in = generation;
  std::mutex mutex;
  std::atomic<std::thread::id> holder;
  std::unique_ptr<Instance> parents;  // another thread may still be reading its `made_in`
};

PerProcessMutex::PerProcessMutex() {
  watch_forks();
  instance_ = new Instance;
}

PerProcessMutex::~PerProcessMutex() { delete instance_.load(); }

PerProcessMutex::Instance& PerProcessMutex::own_instance() {
  Instance* seen = instance_;
  if (seen->made_in == generation) return *seen;
  auto own = std::make_unique<Instance>();
  if (!instance_.compare_exchange_strong(seen, own.get())) return *seen;
  own->parents.reset(seen);
  return *own.release();
}

void PerProcessMutex::lock() {
  Instance& own = own_instance();
  if (own.holder == std::this_thread::get_id())
    fail(TOPS_ERROR_ARGUMENT, "the plan is already running on this thread");
  own.mutex.lock();
  own.holder = std::this_thread::get_id();
}

// A child that was forked in a callback may hold only its parent's.
void PerProcessMutex::unlock() {
  Instance& held = *instance_;
  if (held.holder != std::this_thread::get_id()) return;
  held.holder = std::thread::id();
  held.mutex.unlock();
}

ForkDelayingLock::ForkDelayingLock(std::mutex& mutex) : fork_(watch_forks()), lock_(mutex) {}

}  // namespace tops
