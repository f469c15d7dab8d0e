#include "platform/openmp.h"

#ifdef _OPENMP

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "platform/affinity.h"
#include "platform/fork.h"
#include "platform/system.h"
#include "platform/thread_probe.h"

namespace tops {
namespace {

// Set in a forked child, where libgomp would wait for ever for the threads that it had in the parent. Set
// too where another runtime's binding has left this one too few processors.
constinit std::atomic<bool> unusable{false};

[[gnu::constructor]] void watch_forks() {
  if (pthread_atfork(nullptr, nullptr, [] { unusable = true; }) != 0) unusable = true;
}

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

// libgomp keeps a team for each calling thread. It allocates when the size changes, and starts threads when
// that grows; if the system refuses either, it exits. So each change is tried first, one at a time.
pthread_key_t team_size;  // not thread_local, whose first use allocates or aborts
constinit std::mutex changing_team;
constinit std::atomic<bool> refused{
    false};  // for good, since the pool's threads then use up what the system allows

int last_team() { return static_cast<int>(reinterpret_cast<intptr_t>(pthread_getspecific(team_size))); }

bool may_change_team(int team) {
  refused = refused || !can_start_threads(team - std::max(last_team(), 1)) ||
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            pthread_setspecific(team_size, reinterpret_cast<void*>(intptr_t{team})) != 0;
  return !refused;
}

}  // namespace

void prepare_openmp() {
  made_once([] {
    if (forked_without_exec() || pthread_key_create(&team_size, nullptr) != 0) unusable = true;
    return true;
  });
}

bool run_on_openmp(int team, int workers, WorkerFn work, void* context) noexcept {
  if (omp_in_parallel() != 0) {  // the host has the processors busy already
    work(context, 0);
    return true;
  }
  // Inside a host's region of one thread, libgomp would start a new team for every call.
  if (unusable.load(std::memory_order_relaxed) || omp_get_level() > 0) return false;
  const bool changes = team != last_team();
  if (changes) {
    if (last_team() == 0 && !refused && Affinity::allowed().confines_openmp()) unusable = true;
    if (unusable) return false;
    std::unique_lock lock(changing_team);
    if (!may_change_team(team)) return false;
    lock.release();
  }
  // The whole team starts even for a few tasks: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(team)
  {
    const int worker = omp_get_thread_num();
    if (worker == 0 && changes) changing_team.unlock();
    if (worker < workers) work(context, worker);
  }
  return true;
}

}  // namespace tops

#else

namespace tops {

void prepare_openmp() {}
bool run_on_openmp(int, int, WorkerFn, void*) noexcept { return false; }

}  // namespace tops

#endif
