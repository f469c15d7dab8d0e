// How kernels whose results do not depend on the split share their work between threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/call.h"

namespace tops::cpu {

// Waking a thread costs about as much as moving this many bytes through the cache.
inline constexpr int64_t kMinTaskBytes = 128 << 10;
// Beyond this a thread gets several tasks, so that one that falls behind holds up little.
inline constexpr int64_t kAmpleTaskBytes = 4 << 20;
// A call is cancelled between tasks, so none is longer than this, even on one thread.
inline constexpr int64_t kMaxTaskBytes = 64 << 20;

// How many threads can share work that touches so many bytes.
inline int64_t threads_for_bytes(Call call, int64_t bytes) {
  return std::clamp<int64_t>(bytes / kMinTaskBytes, 1, call->threads);
}

// Calls range(begin, end, worker) on ranges that cover [0, count), for work that touches `bytes` in all.
// Like Call::parallel_for, it calls nothing while the call is being prepared.
template <class Range> void parallel_ranges(Call call, int64_t count, int64_t bytes, Range range) {
  if (call.is_preparing()) return;
  const int64_t threads = call->threads;
  const int64_t wanted = threads * std::clamp<int64_t>(bytes / kAmpleTaskBytes / threads, 1, 16);
  const int64_t shared = threads == 1 ? 1 : std::min(wanted, bytes / kMinTaskBytes);
  const int64_t tasks = std::min(std::max(shared, bytes / kMaxTaskBytes), count);
  if (tasks <= 1) return range(0, count, 0);
  const auto start = [=](int64_t task) { return task * (count / tasks) + std::min(task, count % tasks); };
  call.parallel_for(
      tasks, [start, range](int64_t task, int worker) { range(start(task), start(task + 1), worker); });
}

// The size of some work, for parallel_ranges. It only steers the split, so it saturates instead of
// overflowing.
inline int64_t bytes_of(int64_t count, int64_t size) { return std::min(count, int64_t{1} << 48) * size; }

}  // namespace tops::cpu
