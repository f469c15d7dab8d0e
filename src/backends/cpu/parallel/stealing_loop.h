// A work-stealing loop, for the kernels that networks are made of.
//
// Each thread starts on a contiguous share of the tasks, where it meets the data that its cache still holds
// from the kernel before, and helps with the others' shares only when its own is done. Each builds its own
// worker, so that what the caller does alone does not grow with the threads.
//
//   const auto make = [&](Scratch& scratch) { return Worker(job, scratch); };
//   StealingLoop loop(call, useful_threads(call, terms), make);
//   loop.run(tasks, [](Worker& worker, int64_t task) { worker.run(task); });
#pragma once

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu {

// `make` may run on any thread. It must not throw, and takes the same memory each time, from its Scratch
// alone.
template <class Make> class StealingLoop {
 public:
  using Worker = std::invoke_result_t<Make, Scratch&>;

  // It has fewer threads than `wanted` if their memory would pass the budget by more than `allowance` bytes.
  StealingLoop(Call call, int64_t wanted, Make make, int64_t allowance = 0) : call_(call), make_(make) {
    Scratch scratch(call);
    first_ = build(scratch);
    worker_bytes_ = scratch.bytes();
    size_ =
        std::clamp<int64_t>((kScratchBudget + allowance) / worker_bytes_, 1, std::max<int64_t>(wanted, 1));
  }

  int64_t size() const { return size_; }
  const Worker& first() const { return *first_; }

  // Runs task(worker, i) for i in [0, count), once. A task may take a StopCheck as well. If it returns a
  // bool, this returns whether all were true. With `backwards`, each share starts at its end.
  template <class Task> bool run(int64_t count, Task task, bool backwards = false) {
    const int64_t team = std::min(size_, count);
    if (team == 0) return true;
    // The shares, and then a block for each worker but the first.
    std::byte* memory = call_.scratch<std::byte>(team * int64_t{sizeof(Share)} + (team - 1) * worker_bytes_);
    if (call_.is_preparing()) return true;
    auto* shares = reinterpret_cast<Share*>(memory);
    const auto start = [=](int64_t n) { return n * (count / team) + std::min(n, count % team); };
    for (int64_t n = 0; n < team; ++n) new (shares + n) Share{start(n), start(n), start(n + 1)};
    std::atomic<bool> all_true = true;
    call_.parallel_for(team, [=, this, &all_true](int64_t own, int32_t thread) {
      Worker* worker = own == 0 ? first_ : nullptr;
      int64_t done = 0;
      for (int64_t n = own; n < own + team; ++n) {
        Share& share = shares[n < team ? n : n - team];
        for (int64_t i = share.claim(); i < share.end; i = share.claim()) {
          const StopCheck should_stop = {call_, thread, std::min(team * done++, count - 1), count};
          if (should_stop(0, 1)) return;
          if (worker == nullptr) {
            Scratch block(call_, reinterpret_cast<std::byte*>(shares + team) + (own - 1) * worker_bytes_,
                          worker_bytes_);
            worker = build(block);
          }
          if (!perform(task, *worker, backwards ? share.first + (share.end - 1 - i) : i, should_stop))
            all_true.store(false, std::memory_order_relaxed);
        }
      }
    });
    return all_true.load(std::memory_order_relaxed);
  }

 private:
  struct alignas(64) Share {
    // Looking first spares a finished share's cache line from being written.
    int64_t claim() {
      return next.load(std::memory_order_relaxed) < end ? next.fetch_add(1, std::memory_order_relaxed) : end;
    }

    std::atomic<int64_t> next;
    int64_t first;
    int64_t end;
  };

  Worker* build(Scratch& scratch) const {
    static_assert(std::is_trivially_destructible_v<Worker>);
    void* place = scratch.take<Worker>(1);
    return new (place) Worker(make_(scratch));
  }

  template <class Task>
  static bool perform(const Task& task, Worker& worker, int64_t i, const StopCheck& should_stop) {
    const auto run = [&] { return should_stop.run(task, worker, i); };
    if constexpr (std::is_void_v<decltype(run())>) {
      run();
      return true;
    } else {
      return run();
    }
  }

  Call call_;
  Make make_;
  Worker* first_;
  int64_t worker_bytes_;
  int64_t size_;
};

// For memory-bound work that touches so many bytes: makes a Worker(job, scratch) for each thread, and calls
// its run(tile, should_stop). A second pass over the same data may go `backwards`, to start on what the cache
// holds.
template <class Worker, class Job>
void run_tiles(Call call, const Job& job, int64_t tiles, int64_t bytes, bool backwards = false) {
  StealingLoop loop(call, threads_for_bytes(call, bytes),
                    [&](Scratch& scratch) { return Worker(job, scratch); });
  loop.run(
      tiles,
      [](Worker& worker, int64_t tile, const StopCheck& should_stop) { worker.run(tile, should_stop); },
      backwards);
}

}  // namespace tops::cpu
