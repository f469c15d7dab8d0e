// For memory-bound work that is cut into tiles, and needs buffers for each thread.
#pragma once

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu {

// How many threads can share work that touches so many bytes.
inline int64_t threads_for_bytes(Call call, int64_t bytes) {
  return std::clamp<int64_t>(bytes / kMinTaskBytes, 1, call->threads);
}

// Makes a Worker(job, scratch) for each thread, and calls its run(tile, should_stop) for a contiguous range
// of [0, tiles). So a thread meets the data that it wrote in the call before. A second pass over the same
// data may take each range `backwards`, to start on what the cache still holds.
template <class Worker, class Job>
void run_tiles(Call call, const Job& job, int64_t tiles, int64_t bytes, bool backwards = false) {
  Workers<Worker> workers(call, std::min(threads_for_bytes(call, bytes), tiles),
                          [&](Scratch& scratch) { return Worker(job, scratch); });
  const int64_t shares = workers.size();
  const auto start = [=](int64_t share) {
    return share * (tiles / shares) + std::min(share, tiles % shares);
  };
  call.parallel_for(shares, [&](int64_t share, int32_t thread) {
    const int64_t first = start(share);
    const int64_t end = start(share + 1);
    for (int64_t tile = first; tile < end; ++tile) {
      const StopCheck should_stop = {call, thread, tile, tiles};
      if (should_stop(0, 1)) return;
      workers[share].run(backwards ? first + (end - 1 - tile) : tile, should_stop);
    }
  });
}

}  // namespace tops::cpu
