// Runs tasks so that each thread meets the data that its cache still holds from the kernel before.
#pragma once

#include "backends/cpu/parallel/workers.h"

namespace tops::cpu {

// As Workers::run, but each worker starts on a contiguous share of the tasks, and helps with the others'
// shares only when its own is done.
template <class Worker, class Task>
void run_in_shares(Call call, Workers<Worker>& workers, int64_t count, Task task) {
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  const int64_t team = std::min(workers.size(), count);
  if (team == 0) return;
  Share* shares = call.scratch<Share>(team);
  const auto start = [&](int64_t n) { return n * (count / team) + std::min(n, count % team); };
  for (int64_t n = 0; n < team; ++n) new (shares + n) Share{start(n), start(n + 1)};
  call.parallel_for(team, [&](int64_t worker, int32_t thread) {
    int64_t done = 0;
    for (int64_t n = 0; n < team; ++n) {
      Share& share = shares[(worker + n) % team];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t i = share.next.fetch_add(1, std::memory_order_relaxed);
        if (i >= share.end) break;
        if (StopCheck{call, thread, std::min(team * done++, count - 1), count}(0, 1)) return;
        task(workers[worker], i);
      }
    }
  });
}

}  // namespace tops::cpu
