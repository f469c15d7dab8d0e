#include "platform/worker_pool.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <new>

#include "platform/affinity.h"

namespace tops {
namespace {

class WorkerPool {
 public:
  void run(int workers, WorkerFn work, void* context) {
    Job job{work, context, workers};
    if (threads_ < workers - 1) grow_to(workers - 1);
    std::unique_lock lock(mutex_);
    job.next = jobs_;
    jobs_ = &job;
    lock.unlock();
    offered_.notify_all();

    work(context, 0);

    lock.lock();
    Job** link = &jobs_;
    while (*link != &job) link = &(*link)->next;
    *link = job.next;
    finished_.wait(lock, [&] { return job.running == 0; });
  }

 private:
  struct Job {
    WorkerFn work;
    void* context;
    int workers;
    int started = 1;
    int running = 0;
    Job* next = nullptr;
  };

  // If the system refuses a thread, those that exist do its share.
  void grow_to(int threads) {
    const Affinity affinity = Affinity::allowed();
    const std::lock_guard lock(mutex_);
    for (pthread_t thread{}; threads_ < threads; ++threads_) {
      const auto serve = [](void* pool) -> void* { static_cast<WorkerPool*>(pool)->serve(); };
      if (pthread_create(&thread, nullptr, serve, this) != 0) return;
      affinity.unbind(thread);
      pthread_detach(thread);
    }
  }

  Job* open_job() const {
    Job* job = jobs_;
    while (job != nullptr && job->started == job->workers) job = job->next;
    return job;
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      offered_.wait(lock, [this] { return open_job() != nullptr; });
      Job& job = *open_job();
      const int worker = job.started++;
      ++job.running;
      lock.unlock();
      job.work(job.context, worker);
      lock.lock();
      if (--job.running == 0) finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  Job* jobs_ = nullptr;
  std::atomic<int> threads_ = 0;
};

// Never destroyed. A forked child has none of its threads, so it forgets the pool and starts another.
constinit std::atomic<WorkerPool*> current_pool{nullptr};

WorkerPool* pool() {
  WorkerPool* existing = current_pool.load();
  if (existing != nullptr) return existing;
  if (pthread_atfork(nullptr, nullptr, [] { current_pool.store(nullptr); }) != 0) return nullptr;
  auto* fresh = new (std::nothrow) WorkerPool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return fresh;
  delete fresh;
  return existing;
}

}  // namespace

void run_on_worker_pool(int workers, WorkerFn work, void* context) noexcept {
  WorkerPool* threads = pool();
  if (threads == nullptr) return work(context, 0);
  threads->run(workers, work, context);
}

}  // namespace tops
