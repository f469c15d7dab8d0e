#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>

#include "runtime/float_state.h"
#include "runtime/openmp.h"
#include "runtime/worker_pool.h"

namespace tops {
namespace {

// Workers claim tasks one at a time, so a slow or late thread holds nobody up, and any number of them will
// do.
struct Loop {
  TaskFn task;
  void* context;
  int64_t count;
  alignas(64) std::atomic<int64_t> next{0};

  static void work(void* self, int32_t worker) {
    const DefaultFloatState float_state;
    Loop& loop = *static_cast<Loop*>(self);
    for (int64_t i = loop.claim(); i < loop.count; i = loop.claim()) loop.task(loop.context, i, worker);
  }

  int64_t claim() { return next.fetch_add(1, std::memory_order_relaxed); }
};

}  // namespace

void parallel_for(const Threads& threads, int64_t count, TaskFn task, void* context) noexcept {
  const auto workers = static_cast<int>(std::min<int64_t>(threads.count, count));
  if (workers <= 1) {
    for (int64_t i = 0; i < count; ++i) task(context, i, 0);
    return;
  }
  Loop loop{task, context, count};
  if (threads.pool != nullptr) {
    threads.pool(threads.pool_context, workers, Loop::work, &loop);
  } else if (!run_on_openmp(threads.count, workers, Loop::work, &loop)) {
    run_on_worker_pool(workers, Loop::work, &loop);
  }
}

}  // namespace tops
