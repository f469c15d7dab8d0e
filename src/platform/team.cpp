#include "platform/team.h"

#include <pthread.h>
#include <strings.h>

#include <chrono>
#include <cstdlib>
#include <exception>
#include <thread>

#include "platform/openmp.h"
#include "platform/thread_count.h"

namespace tops {
namespace {

// Waking a thread takes some tens of microseconds, which is little beside a wait of this length.
constexpr std::chrono::microseconds kSpinTime(2000);
// After this, a thread that spins offers its processor to any that shares it.
constexpr std::chrono::microseconds kYieldTime(100);
constexpr int kPollsPerClockRead = 64;

// A ticket counts the loops in its high part. Its low part is how many workers the last one lacks of the
// team's size, which is all of them when the team is dismissed.
constexpr uint32_t kTicketStep = 2 * kMaxThreads;

int workers_of(uint32_t ticket, int size) { return size - static_cast<int>(ticket % kTicketStep); }

pthread_key_t led_team;  // not thread_local, whose first use allocates or aborts
constinit bool has_key = false;
constinit bool is_passive = false;
constinit std::atomic<int> gathered{0};  // the threads in all teams

bool is_set_to(const char* name, const char* value) {
  const char* found = std::getenv(name);
  return found != nullptr && strcasecmp(found, value) == 0;
}

// When the library is loaded, which is when OpenMP's runtime reads these settings too.
[[gnu::constructor]] void prepare_teams() {
  is_passive = is_set_to("OMP_WAIT_POLICY", "passive") || is_set_to("GOMP_SPINCOUNT", "0") ||
               is_set_to("KMP_BLOCKTIME", "0");
  has_key = pthread_atfork(nullptr, nullptr, [] { gathered = 0; }) == 0 &&
            pthread_key_create(&led_team, nullptr) == 0;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // `yield` does nothing on most cores
#endif
}

}  // namespace

// This and the sleeper's two steps in `wait` are sequentially consistent. So either the sleeper sees the new
// value, or this sees the sleeper.
void Team::Signal::add(uint32_t amount) noexcept {
  value.fetch_add(amount);
  if (sleepers.load() > 0) value.notify_all();
}

template <class Accepts> uint32_t Team::wait(Signal& signal, Accepts accepts) const noexcept {
  uint32_t value = 0;
  const auto is_ready = [&] { return accepts(value = signal.value.load()); };
  if (spin_until(is_ready)) return value;
  signal.sleepers.fetch_add(1);
  while (!is_ready()) signal.value.wait(value);
  signal.sleepers.fetch_sub(1, std::memory_order_relaxed);
  return value;
}

bool Team::spin_until(FunctionRef<bool()> is_ready) const noexcept {
  using Clock = std::chrono::steady_clock;
  if (is_passive || size_ > processors_) return is_ready();
  for (Clock::time_point start; gathered.load(std::memory_order_relaxed) <= processors_;) {
    for (int poll = 0; poll < kPollsPerClockRead; ++poll) {
      if (is_ready()) return true;
      relax();
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > kSpinTime) break;
    if (now - start > kYieldTime) std::this_thread::yield();
  }
  return is_ready();
}

void Team::gather(int size, FunctionRef<void()> body) {
  // A run inside another's progress function gathers no team of its own.
  if (!has_key || pthread_getspecific(led_team) != nullptr) return body();
  Team team(size, processor_count());
  std::exception_ptr error;  // none may leave an OpenMP region
  const auto guarded = [&] {
    try {
      body();
    } catch (...) {
      error = std::current_exception();
    }
  };
  auto member = [&](int32_t worker) {
    gathered.fetch_add(1, std::memory_order_relaxed);
    worker == 0 ? team.lead(guarded) : team.serve(worker);
    gathered.fetch_sub(1, std::memory_order_relaxed);
  };
  const WorkerFn join = [](void* self, int32_t worker) { (*static_cast<decltype(member)*>(self))(worker); };
  if (pthread_setspecific(led_team, &team) != 0) return body();
  if (!run_on_openmp(size, size, join, &member)) run_on_worker_pool(size, join, &member);
  pthread_setspecific(led_team, nullptr);
  if (error) std::rethrow_exception(error);
}

Team* Team::available(int size) noexcept {
  auto* team = has_key ? static_cast<Team*>(pthread_getspecific(led_team)) : nullptr;
  return team != nullptr && !team->is_in_loop_ && team->size_ == size ? team : nullptr;
}

void Team::lead(FunctionRef<void()> body) noexcept {
  body();
  announce(0);
}

// A ticket is only a hint: by the time a worker enters, the gate may be that of a later loop.
void Team::serve(int32_t worker) noexcept {
  for (uint32_t seen = 0;;) {
    seen = wait(ticket_, [seen](uint32_t ticket) { return ticket != seen; });
    const int wanted = workers_of(seen, size_);
    if (wanted == 0) return;
    if (worker >= wanted || (gate_.fetch_add(1, std::memory_order_acquire) & kClosed) != 0) continue;
    if (worker < workers_) work_(context_, worker);
    left_.add(1);
  }
}

void Team::announce(int workers) noexcept {
  const uint32_t old = ticket_.value.load(std::memory_order_relaxed);
  ticket_.add(kTicketStep - old % kTicketStep + static_cast<uint32_t>(size_ - workers));
}

// Opening the gate publishes the loop to those who enter, and `left_` publishes their results.
void Team::run(int workers, WorkerFn work, void* context) noexcept {
  is_in_loop_ = true;
  workers_ = workers;
  work_ = work;
  context_ = context;
  left_.value.store(0, std::memory_order_relaxed);
  gate_.store(0, std::memory_order_release);
  announce(workers);
  work(context, 0);
  const uint32_t entered = gate_.exchange(kClosed, std::memory_order_relaxed);
  wait(left_, [entered](uint32_t left) { return left == entered; });
  is_in_loop_ = false;
}

}  // namespace tops
