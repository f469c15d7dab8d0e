// Locks that survive a fork. A child has only the thread that forked, so an ordinary lock that another thread
// held would stay held for ever.
#pragma once

#include <mutex>
#include <shared_mutex>

namespace tops {

// One more in the child of a fork than in its parent, once a ForkDelayingLock has been taken.
int fork_generation();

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
