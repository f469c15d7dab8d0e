#include "platform/thread_probe.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <string_view>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "platform/thread_count.h"

namespace tops {
namespace {

// The runtime's own setting: a number, in kilobytes unless a unit follows. 0 for the system's default.
size_t stack_bytes() {
  const char* text = std::getenv("OMP_STACKSIZE");
  if (text == nullptr) text = std::getenv("GOMP_STACKSIZE");
  if (text == nullptr) return 0;
  char* rest = nullptr;
  const size_t number = std::strtoull(text, &rest, 10);
  while (*rest == ' ') ++rest;
  const size_t unit = std::string_view("bkmg").find(static_cast<char>(std::tolower(*rest)));
  return number << (unit == std::string_view::npos ? 10 : 10 * unit);
}

// A thread that only waits for a gate to open.
class ProbeThread {
 public:
  bool start(const pthread_attr_t& attributes, std::mutex& gate) {
    gate_ = &gate;
    return pthread_create(&thread_, &attributes, wait, this) == 0;
  }

  // Linux counts a thread against its limits for a moment after the join.
  void finish() const {
    pthread_join(thread_, nullptr);
#ifdef __linux__
    for (int i = 0; i < 100000 && syscall(SYS_tgkill, getpid(), id_, 0) == 0; ++i) sched_yield();
#endif
  }

 private:
  static void* wait(void* context) {
    ProbeThread& self = *static_cast<ProbeThread*>(context);
#ifdef __linux__
    self.id_ = syscall(SYS_gettid);
#endif
    const std::lock_guard lock(*self.gate_);
    return nullptr;
  }

  pthread_t thread_;
  std::mutex* gate_;
  [[maybe_unused]] long id_;
};

// libgomp needs about 250 bytes for each member of a team, and malloc asks the system for 128 KB beyond that.
struct ProbeMemory {
  ProbeThread threads[kMaxThreads];
  std::byte spare[512 * kMaxThreads];
};

}  // namespace

bool can_start_threads(int threads) noexcept {
  const std::unique_ptr<ProbeMemory> memory(new (std::nothrow) ProbeMemory);
  pthread_attr_t attributes;
  if (!memory || pthread_attr_init(&attributes) != 0) return false;
  if (const size_t bytes = stack_bytes(); bytes > 0) pthread_attr_setstacksize(&attributes, bytes);
  std::mutex gate;
  int count = 0;
  gate.lock();
  while (count < threads && memory->threads[count].start(attributes, gate)) ++count;
  gate.unlock();
  std::for_each_n(memory->threads, count, [](const ProbeThread& thread) { thread.finish(); });
  pthread_attr_destroy(&attributes);
  return count >= threads;
}

}  // namespace tops
