// Threads and the floating-point state.
#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <set>
#include <thread>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "support/probe_tasks.h"

namespace tops::test {
namespace {

Stream pool_stream(int32_t threads, tops_thread_pool pool, void* context = nullptr) {
  return Stream(tops_stream_options{sizeof(tops_stream_options), threads, nullptr, pool, context, nullptr, 0,
                                    nullptr, nullptr});
}

TEST_CASE("streams have the threads that they were asked for") {
  CHECK(tops_stream_threads(nullptr) >= 1);
  CHECK(tops_stream_threads(Stream(0).get()) == tops_stream_threads(nullptr));
  CHECK(tops_stream_threads(Stream(5).get()) == 5);
  CHECK(tops_stream_native(Stream(1).get()) == nullptr);
  for (const int threads : {1, 4, 2}) CHECK(runs_on(threads));
  CHECK(Tasks(Stream(1), 9, 0).on_caller == 9);
  CHECK(Tasks(Stream(4), 2, 2).workers == std::set{0, 1});
  CHECK_REFUSED(Stream(-1), ARGUMENT, "threads", "-1");
  CHECK_REFUSED(Stream(1 << 20), ARGUMENT, "threads");
  CHECK_REFUSED(Stream(tops_stream_options{}), ARGUMENT, "options has size 0");
  CHECK_REFUSED(
      Stream({sizeof(tops_stream_options), 0, nullptr, nullptr, nullptr, nullptr, 1, nullptr, nullptr}),
      ARGUMENT, "native");
}

TEST_CASE("a CPU event has always passed") {
  tops_event* event = nullptr;
  check(tops_event_record(nullptr, &event));
  int32_t done = 0;
  check(tops_event_query(event, &done));
  CHECK(done == 1);
  check(tops_event_wait(event));
  check(tops_stream_wait_event(Stream(1).get(), event));
  check(tops_stream_wait(nullptr));
  tops_event_release(event);
  CHECK_ERROR(tops_event_wait(nullptr), ARGUMENT, "event is null");
  CHECK_ERROR(tops_stream_wait_event(nullptr, nullptr), ARGUMENT, "event is null");
}

TEST_CASE("the host's pool may run its tasks in any order, one at a time") {
  std::vector<int32_t> requests;
  const auto backwards = [](void* context, int32_t count, void (*task)(void*, int32_t), void* task_context) {
    static_cast<std::vector<int32_t>*>(context)->push_back(count);
    while (count > 0) task(task_context, --count);
  };
  const Tasks tasks(pool_stream(3, backwards, &requests), 50, 0);
  CHECK(tasks.sound);
  CHECK(tasks.on_caller == 50);
  CHECK(requests == std::vector<int32_t>{3});
}

TEST_CASE("the host's pool threads keep their own rounding mode") {
  std::atomic<int> kept = 0;
  const auto spawn = [](void* context, int32_t count, void (*task)(void*, int32_t), void* task_context) {
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (int32_t i = 0; i < count; ++i) {
      threads.emplace_back([=] {
        std::fesetround(FE_DOWNWARD);
        task(task_context, i);
        if (std::fegetround() == FE_DOWNWARD) ++*static_cast<std::atomic<int>*>(context);
      });
    }
    for (std::thread& thread : threads) thread.join();
  };
  const Tasks tasks(pool_stream(3, spawn, &kept), 50, 3);
  CHECK((tasks.sound && tasks.workers.size() == 3 && tasks.on_caller == 0));
  CHECK(kept == 3);
}

uint64_t float_modes() {
#if defined(__x86_64__)
  return _mm_getcsr() & ~0x3fU;
#else
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control;
#endif
}

void flush_subnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#else
  asm volatile("msr fpcr, %0" : : "r"(float_modes() | (1 << 24)));
#endif
}

TEST_CASE("calls have the default floating-point state and leave the host's alone") {
  const Command command("probe_tasks", {int_attr("tasks", 2), int_attr("meet", 2)});
  const Stream stream(2);
  for (const bool strange : {false, true}) {
    std::fenv_t saved;
    std::fegetenv(&saved);
    std::feclearexcept(FE_ALL_EXCEPT);
    std::feraiseexcept(FE_OVERFLOW);
    if (strange) {
      std::fesetround(FE_UPWARD);
      flush_subnormals();
#ifdef __GLIBC__
      feenableexcept(FE_DIVBYZERO);
#endif
    }
    const std::array<uint64_t, 3> before = {float_modes(), static_cast<uint64_t>(std::fegetround()),
                                            static_cast<uint64_t>(std::fetestexcept(FE_ALL_EXCEPT))};
    const Tensor rows = command.forward({}, {}, stream)[0];
    const std::array<uint64_t, 3> after = {float_modes(), static_cast<uint64_t>(std::fegetround()),
                                           static_cast<uint64_t>(std::fetestexcept(FE_ALL_EXCEPT))};
    std::fesetenv(&saved);
    CHECK(after == before);
    CHECK(values(rows.slice(1, 3, 4)) == Floats{1, 1});
  }
}

}  // namespace
}  // namespace tops::test
