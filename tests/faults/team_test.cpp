// The team of threads that a plan keeps from step to step. It needs only bool, int64 and float32.
#include "platform/team.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <latch>

#include "graph/support.h"
#include "platform/openmp.h"
#include "platform/parallel.h"
#include "support/callers.h"
#include "support/child.h"
#include "support/sanitizers.h"

namespace tops::test {
namespace {

// ---- The team itself, which no caller of the C API can tell from other threads ---------------------------

template <class Task> void loop(int threads, int64_t count, Task task) {
  const TaskFn call = [](void* self, int64_t i, int32_t worker) { (*static_cast<Task*>(self))(i, worker); };
  parallel_for({threads, nullptr, nullptr}, count, call, &task, [] { return false; });
}

TEST_CASE("each worker of a team starts every loop with its own task, even after a sleep", "[team]") {
  const int size = GENERATE(2, 5);
  prepare_openmp();
  std::vector<std::thread::id> first_threads;
  Team::gather(size, [&] {
    for (int round = 0; round < 20; ++round) {
      if (round % 10 == 9) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::latch all_started(size);
      std::vector<std::thread::id> threads(size);
      std::vector<int> workers(size, -1);
      std::atomic<int> offered = 0;
      loop(size, size, [&](int64_t i, int32_t worker) {
        threads[i] = std::this_thread::get_id();
        workers[i] = worker;
        if (Team::available(size) != nullptr) ++offered;
        all_started.arrive_and_wait();
      });
      if (round == 0) first_threads = threads;
      CHECK(threads == first_threads);
      CHECK(offered == 0);
      for (int i = 0; i < size; ++i) CHECK(workers[i] == i);
    }
    CHECK(Team::available(size) != nullptr);
    CHECK(Team::available(size + 1) == nullptr);
  });
  CHECK(Team::available(size) == nullptr);
}

// The tasks are so short that workers come late, to a loop that is over or to a narrower one.
TEST_CASE("a team runs each task once, after those of the loop before", "[team]") {
  const int size = GENERATE(2, 5);
  constexpr int kRounds = 5000;
  prepare_openmp();
  std::array<int, 9> runs = {};
  std::array<int, 9> expected = {};
  std::atomic<int> wrong = 0;
  Team::gather(size, [&] {
    for (int round = 0; round < kRounds; ++round) {
      const int count = 2 + round * 5 % 8;
      loop(size, count, [&](int64_t i, int32_t worker) {
        if (runs[i]++ != expected[i] || worker >= std::min(size, count)) ++wrong;
      });
      for (int i = 0; i < count; ++i) ++expected[i];
    }
  });
  CHECK(wrong == 0);
  CHECK(runs == expected);
}

// ---- Plans -----------------------------------------------------------------------------------------------

constexpr int64_t kWide = 1 << 17;  // elements, for which an elementwise op has several tasks

// Loops of several widths, with serial steps among them. Each reads what other threads wrote in the last.
Tensor mixed_steps(const Ops& ops, Tensor x) {
  for (int i = 0; i < 4; ++i) {
    const Tensor half = ops("negative", {x.slice(0, 0, kWide / 4)});
    x = ops("subtract", {x.flip(0), ops("abs", {half.slice(0, i, i + 1)})});
  }
  return x;
}

// A plan's first run has no team, so each test makes more.
class Mixed {
 public:
  explicit Mixed(const Stream& stream) : plan_(compile(stream)) {}

  bool is_right(int runs = 3) const {
    for (int i = 0; i < runs; ++i) {
      if (bits_of(plan_.run({x_})[0]) != expected_) return false;
    }
    return true;
  }

 private:
  Plan compile(const Stream& stream) const {
    const Graph graph;
    return graph.output({mixed_steps(graph.ops(), graph.input(x_))}).compile(Fusion::Off, stream);
  }

  Tensor x_ = counting({kWide});
  std::string expected_ = bits_of(mixed_steps(Ops(), x_));
  Plan plan_;
};

TEST_CASE("a plan's team gives the eager bits, whoever else is running", "[team]") {
  const Mixed shared{Stream(GENERATE(2, 5))};
  CHECK(shared.is_right());
  CHECK(count_passes(3, [&](int) { return shared.is_right() && Mixed(Stream(3)).is_right(); }) == 3);
#ifndef HAS_THREAD_SANITIZER  // which allows a forked child no threads
  CHECK(in_child([&] { return shared.is_right() ? 0 : 1; }) == 0);
#endif
#ifdef _OPENMP
  std::atomic<int> right = 0;
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 2; ++i) right += shared.is_right() ? 1 : 0;
  CHECK(right == 2);
#endif
}

TEST_CASE("an error ends a plan's team, and the next run has another", "[team]") {
  const Tensor x = counting({kWide});
  const Tensor index = run("argmax", {counting({1, 3})}, {int_attr("axis", 1)});
  const auto program = [](const Ops& ops, const Tensor& wide, const Tensor& at) {
    const Tensor before = mixed_steps(ops, wide);
    return mixed_steps(ops, ops("add", {before, ops("take", {before, at})}));
  };
  const Graph graph;
  const Tensors inputs = graph.inputs({x, index});
  const Plan plan =
      graph.output({program(graph.ops(), inputs[0], inputs[1])}).compile(Fusion::Off, Stream(2));
  const std::string expected = bits_of(program(Ops(), x, index));
  for (int i = 0; i < 3; ++i) {
    *index.data<int64_t>() = 2;
    CHECK((bits_of(plan.run({x, index})[0]) == expected));
    *index.data<int64_t>() = kWide;
    CHECK(refusal([&] { plan.run({x, index}); }, TOPS_ERROR_ARGUMENT, {"take"}) == "as expected");
  }
}

TEST_CASE("a plugin's kernel in a plan is outside any OpenMP region, and has all the threads", "[team]") {
  const Tensor x = counting({kWide});
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor before = mixed_steps(ops, graph.input(x));
  const Tensor tasks =
      ops("probe_tasks", {}, {int_attr("tasks", 3), int_attr("meet", 3), int_attr("alone", 1)});
  const Plan plan = graph.output({tasks, mixed_steps(ops, before)}).compile(Fusion::Off, Stream(3));
  for (int i = 0; i < 3; ++i) {
    const Floats rows = values(plan.run({x})[0]);
    CHECK(Floats{rows[1], rows[6], rows[11]} == Floats{0, 1, 2});
  }
}

TEST_CASE("a progress function may use the library while a plan has a team, and may cancel it", "[team]") {
  struct Watcher {
    Mixed other{Stream(2)};
    bool cancels = false;
    bool is_right = true;
  } watcher;
  tops_stream_options options = {};
  options.size = sizeof options;
  options.threads = 2;
  options.progress_context = &watcher;
  options.progress = [](void* context, const char*, double) -> int32_t {
    Watcher& self = *static_cast<Watcher*>(context);
    if (self.cancels) self.is_right = self.is_right && self.other.is_right();
    return self.cancels ? 1 : 0;
  };
  const Stream stream(options);
  const Tensor one = filled({1}, 1);
  // The work grows until a run lasts long enough to be reported.
  std::string message;
  for (int64_t count = 1 << 20; message.find("cancelled") == std::string::npos; count *= 2) {
    REQUIRE(count < int64_t{1} << 40);
    const Graph graph;
    Tensor x = graph.input(one);
    for (int i = 0; i < 8; ++i) x = graph.ops()("max", {x.broadcast({count})});
    const Plan plan = graph.output({x}).compile(Fusion::Off, stream);
    watcher.cancels = false;
    CHECK(values(plan.run({one})[0]) == Floats{1});
    watcher.cancels = true;
    message = message_of([&] { plan.run({one}); });
  }
  CHECK(watcher.is_right);
}

}  // namespace
}  // namespace tops::test
