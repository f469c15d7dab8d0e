// Threads that stay together for a series of parallel loops, so that each loop needs no fork and no join.
//
//   Team::gather(threads.count, [&] {
//     for (const Step& step : steps) parallel_for(threads, ...);  // it finds the team by itself
//   });
#pragma once

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"
#include "platform/worker_pool.h"

namespace tops {

class Team {
 public:
  // Calls `body` on this thread, the leader, while `size` - 1 others wait for its loops. They are the threads
  // that one loop would get, so `body` may be inside an OpenMP region. What it throws is thrown from here.
  static void gather(int size, FunctionRef<void()> body);

  // The team that this thread leads, if it has that size and is between two loops. Otherwise null.
  static Team* available(int size) noexcept;

  // As run_on_worker_pool. A thread has the same number in every loop.
  void run(int workers, WorkerFn work, void* context) noexcept;

  // Polls for a short time, or not at all if other threads may need the processor. Returns the last answer.
  bool spin_until(FunctionRef<bool()> is_ready) const noexcept;

 private:
  static constexpr size_t kCacheLine = 128;  // Apple's, and the pair that Intel's processors fetch together
  static constexpr uint32_t kClosed = uint32_t{1} << 31;

  // A number that threads wait on. Changing it makes a system call only if one of them is asleep.
  struct Signal {
    void add(uint32_t amount) noexcept;

    std::atomic<uint32_t> value = 0;
    std::atomic<int> sleepers = 0;
  };

  Team(int size, int processors) : size_(size), processors_(processors) {}

  void lead(FunctionRef<void()> body) noexcept;
  void serve(int32_t worker) noexcept;
  void announce(int workers) noexcept;
  // Returns the first value that `accepts` takes.
  template <class Accepts> uint32_t wait(Signal& signal, Accepts accepts) const noexcept;

  // The leader writes these. A worker may read the last three only while it is inside the gate.
  alignas(kCacheLine) Signal ticket_;
  const int size_;
  const int processors_;
  int workers_ = 0;
  WorkerFn work_ = nullptr;
  void* context_ = nullptr;

  // How many workers have entered the present loop, and how many have left it. The leader closes the gate
  // when its own work is done, and so never waits for a worker that is late or asleep.
  alignas(kCacheLine) std::atomic<uint32_t> gate_ = kClosed;
  Signal left_;

  alignas(kCacheLine) bool is_in_loop_ = false;  // only the leader uses it
};

}  // namespace tops
