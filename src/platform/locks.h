// Locks that survive a fork. A child has only the thread that forked, so an ordinary lock that another thread
// held would stay held for ever.
#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace tops {

// A mutex that the child of a fork finds unlocked. It is for long work which, if cut short, leaves nothing
// half changed that the next holder relies on.
class PerProcessMutex {
 public:
  PerProcessMutex();
  PerProcessMutex(const PerProcessMutex&) = delete;
  PerProcessMutex& operator=(const PerProcessMutex&) = delete;
  ~PerProcessMutex();

  // Fails if this thread holds it already, as it does in a callback of that work.
  void lock();
  void unlock();

 private:
  struct Instance;
  Instance& own_instance();

  std::atomic<Instance*> instance_;
};

// Locks a mutex, and makes any fork wait until it is unlocked. It is for short work that a child must not
// find half done.
class ForkDelayingLock {
 public:
  explicit ForkDelayingLock(std::mutex& mutex);

 private:
  std::shared_lock<std::shared_mutex> fork_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace tops
