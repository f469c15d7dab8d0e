// Locks that the child of a fork does not find held by a thread which it lacks.
#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace tops::graph {

// For long work that leaves nothing half changed which the next holder relies on. A child starts with it
// free.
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

// For short work that must not be cut in two. A fork waits until none of these is left.
class ForkDelayingLock {
 public:
  explicit ForkDelayingLock(std::mutex& mutex);

 private:
  std::shared_lock<std::shared_mutex> fork_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace tops::graph
