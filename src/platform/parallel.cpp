#include "platform/parallel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "platform/float_state.h"
#include "platform/openmp.h"
#include "platform/team.h"
#include "platform/thread_count.h"
#include "platform/worker_pool.h"

namespace tops {
namespace {

constexpr std::chrono::microseconds kIdlePause(50);

// Worker w starts with task w, so that from call to call it meets the data that its cache still holds. Then
// it claims whatever is left, so a slow or late thread holds nobody up, and any number of them will do.
struct Loop {
  Loop(TaskFn function, void* its_context, int64_t tasks, int threads, FunctionRef<bool()> idle)
      : task(function),
        context(its_context),
        while_idle(idle),
        count(tasks),
        workers(threads),
        next(threads) {
    std::fill_n(started.begin(), workers, false);
  }

  static void work(void* self, int32_t worker) {
    Loop& loop = *static_cast<Loop*>(self);
    // The caller has just written the context, and these misses can overlap.
    for (int line = 0; line < 4; ++line)
      __builtin_prefetch(static_cast<const char*>(loop.context) + 64 * line);
    const DefaultFloatState float_state;
    if (worker != 0) loop.busy.fetch_add(1, std::memory_order_relaxed);
    loop.run_first(worker, worker);
    for (int64_t i = loop.claim(); i < loop.count; i = loop.claim()) loop.task(loop.context, i, worker);
    for (int other = 0; other < loop.workers; ++other) loop.run_first(other, worker);
    if (worker == 0) return loop.idle();
    loop.busy.fetch_sub(1, std::memory_order_relaxed);
  }

  // A pause would outlast most waits, so a team's leader polls first.
  void idle() const {
    const auto is_over = [this] { return busy.load(std::memory_order_relaxed) == 0; };
    if (!while_idle() || (team != nullptr && team->spin_until(is_over))) return;
    while (!is_over() && while_idle()) std::this_thread::sleep_for(kIdlePause);
  }

  void run_first(int i, int32_t worker) {
    const bool taken = __atomic_load_n(&started[i], __ATOMIC_RELAXED) ||
                       __atomic_exchange_n(&started[i], true, __ATOMIC_RELAXED);
    if (!taken) task(context, i, worker);
  }

  int64_t claim() { return count == workers ? count : next.fetch_add(1, std::memory_order_relaxed); }

  TaskFn task;
  void* context;
  FunctionRef<bool()> while_idle;
  Team* team = nullptr;
  int64_t count;
  int workers;
  std::atomic<int64_t> next;
  std::atomic<int> busy = 0;              // workers other than 0 that have started and not finished
  std::array<bool, kMaxThreads> started;  // not std::atomic, which would clear them all on every call
};

}  // namespace

void parallel_for(const Threads& threads, int64_t count, TaskFn task, void* context,
                  FunctionRef<bool()> while_idle) noexcept {
  const auto workers = static_cast<int>(std::min<int64_t>(threads.count, count));
  if (workers <= 1) {
    for (int64_t i = 0; i < count; ++i) task(context, i, 0);
    return;
  }
  Loop loop(task, context, count, workers, while_idle);
  if (threads.pool != nullptr) return threads.pool(threads.pool_context, workers, Loop::work, &loop);
  loop.team = Team::available(threads.count);
  if (loop.team != nullptr) {
    loop.team->run(workers, Loop::work, &loop);
  } else if (!run_on_openmp(threads.count, workers, Loop::work, &loop)) {
    run_on_worker_pool(workers, Loop::work, &loop);
  }
}

}  // namespace tops
