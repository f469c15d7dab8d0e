#include "runtime/openmp.h"

#ifdef _OPENMP

#include <omp.h>
#include <pthread.h>

#include <array>
#include <atomic>

#include "runtime/system.h"
#include "runtime/thread_count.h"

namespace tops {
namespace {

// In a forked child libgomp waits for ever for the threads that it had in the parent.
constinit std::atomic<bool> forked{false};

// The fork may have come before this library was loaded, in a host that uses OpenMP itself. Linux keeps a
// flag.
bool forked_without_exec() {
  constexpr int64_t kForkNoExec = 0x40;
  constexpr size_t kFlagsField = 7;  // counted from the parenthesis that closes the program's name
  const std::string status = read_text("/proc/self/stat");
  const size_t name_end = status.rfind(')');
  if (name_end == std::string::npos) return false;
  const auto fields = split(std::string_view(status).substr(name_end), ' ');
  return fields.size() > kFlagsField && (leading_number(fields[kFlagsField]) & kForkNoExec) != 0;
}

bool system_grants(int threads) {
  pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  const auto pass = [](void* mutex) -> void* {
    pthread_mutex_lock(static_cast<pthread_mutex_t*>(mutex));
    pthread_mutex_unlock(static_cast<pthread_mutex_t*>(mutex));
    return nullptr;
  };
  std::array<pthread_t, kMaxThreads> started{};
  int count = 0;
  pthread_mutex_lock(&gate);
  while (count < threads && pthread_create(&started[count], nullptr, pass, &gate) == 0) ++count;
  pthread_mutex_unlock(&gate);
  for (int i = 0; i < count; ++i) pthread_join(started[i], nullptr);
  return count == threads;
}

// libgomp exits if it cannot start a thread, so each calling thread first tries its largest team for itself.
bool can_start(int team) {
  thread_local int granted = 1;
  thread_local int refused = kMaxThreads + 1;
  if (team > granted && team < refused) (system_grants(team - 1) ? granted : refused) = team;
  return team <= granted;
}

}  // namespace

void watch_for_fork() {
  [[maybe_unused]] static const bool watching = [] {
    if (forked_without_exec() || pthread_atfork(nullptr, nullptr, [] { forked = true; }) != 0) forked = true;
    return true;
  }();
}

bool run_on_openmp(int team, int workers, WorkerFn work, void* context) noexcept {
  if (omp_in_parallel() != 0) {  // the host has the processors busy already
    work(context, 0);
    return true;
  }
  if (forked.load(std::memory_order_relaxed) || !can_start(team)) return false;
    // The whole team starts even for a few tasks: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(team)
  if (const int worker = omp_get_thread_num(); worker < workers) work(context, worker);
  return true;
}

}  // namespace tops

#else

namespace tops {

void watch_for_fork() {}
bool run_on_openmp(int, int, WorkerFn, void*) noexcept { return false; }

}  // namespace tops

#endif
