#include "backends/linalg/context.h"

#include <pthread.h>

#include <atomic>
#include <new>
#include <optional>

namespace tops::blas {
namespace {

// A thread_local of a loaded module is allocated at its first use, and glibc ends the process if that fails.
const std::optional<pthread_key_t> kKey = []() noexcept -> std::optional<pthread_key_t> {
  pthread_key_t key{};
  return pthread_key_create(&key, nullptr) == 0 ? std::optional(key) : std::nullopt;
}();

}  // namespace

Context& Context::current() { return *static_cast<Context*>(pthread_getspecific(kKey.value_or(0))); }

// A progress function may start another call on this thread.
Context::Scope::Scope(Context& context)
    : outer_(kKey ? pthread_getspecific(*kKey) : nullptr),
      is_entered_(kKey && pthread_setspecific(*kKey, &context) == 0) {}

Context::Scope::~Scope() {
  if (kKey && is_entered_) pthread_setspecific(*kKey, outer_);
}

void Context::poll() {
  unpolled = 0;
  if (call.should_stop(worker)) throw Cancelled();
}

void Context::share(int64_t tasks, double terms, FunctionRef<void(Context&, int64_t)> task) {
  const int64_t team = std::min(threads_for(terms), tasks);
  if (team <= 1) {
    for (int64_t i = 0; i < tasks; ++i) task(*this, i);
    return;
  }
  // Each thread starts on a contiguous share, which its cache may still hold from the step before, and then
  // helps with the others.
  const auto start = [=](int64_t own) { return own * tasks / team; };
  const auto next_of = [this](int64_t own) {
    return reinterpret_cast<std::atomic<int64_t>*>(memory + own * bytes_per_thread);
  };
  for (int64_t own = 0; own < team; ++own) new (next_of(own)) std::atomic<int64_t>(start(own));
  auto member = [&](int64_t own, int32_t thread) {
    Context context = {call, tier, 1, memory + own * bytes_per_thread, bytes_per_thread, workspace, thread};
    try {
      for (int64_t turn = 0; turn < team; ++turn) {
        const int64_t owner = (own + turn) % team;
        std::atomic<int64_t>& next = *next_of(owner);
        for (int64_t i = next++; i < start(owner + 1); i = next++) task(context, i);
      }
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the caller asks the host again
    }
  };
  // Call::parallel_for would report each of these loops as the call's whole progress.
  const auto run = [](void* each, int64_t own, int32_t thread) {
    (*static_cast<decltype(member)*>(each))(own, thread);
  };
  call->host->parallel_for(call.get(), team, run, &member);
  poll();
}

}  // namespace tops::blas
