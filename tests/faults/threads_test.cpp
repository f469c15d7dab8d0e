// Many callers at once, forks, and the host's OpenMP. It needs only bool, int64 and float32.
#include <tensorops/communicator.h>
#include <tensorops/graph.h>

#include <atomic>

#include "support/callers.h"
#include "support/child.h"
#include "support/probe_tasks.h"
#include "support/sanitizers.h"

namespace tops::test {
namespace {

constexpr int kCallers = 16;

// Handles that all callers share. Row r of x holds r, so every result is exact.
class Shared {
 public:
  Shared() {
    tops_graph* graph = nullptr;
    check(tops_graph_create(nullptr, &graph));
    const Owned<tops_graph, tops_graph_release> owner(graph);
    const Tensor symbol = Tensor::make(tops_graph_input, graph, x_.get());
    const std::array<const tops_tensor*, 2> inputs = {symbol.get(), symbol.get()};
    Tensor twice;
    check(tops_forward(add_.get(), tops_graph_stream(graph), inputs.data(), 2, twice.slot(), 1, 0));
    check(tops_graph_output(graph, twice.get()));
    tops_plan* plan = nullptr;
    check(tops_graph_compile(graph, stream_.get(), nullptr, &plan));
    plan_.reset(plan);
  }

  // Callers take turns at the null stream, the shared one and one of their own.
  bool eager_calls_are_right(int caller) const {
    const Stream own = caller % 3 == 0 ? Stream() : Stream(1 + caller % 2);
    const Stream& stream = caller % 3 == 1 ? stream_ : own;
    const Tensor shifted = add_.forward({x_, Tensor::scalar_int(caller)}, {}, stream)[0];
    // The gradient is summed through temporaries.
    const Tensor summed = add_.backward({x_}, {x_.slice(0, 0, 1), x_}, {}, 1, {}, stream)[0];
    return rows_are(shifted, 1, caller) && values(summed) == Floats(kColumns, kRows * (kRows - 1) / 2.0F) &&
           argmax_.forward({x_}, {}, stream)[0].values<int64_t>() == Shape(kColumns, kRows - 1) &&
           Tasks(stream, 8, 0).sound &&
           refusal(
               [&] {
                 add_.forward({x_, x_.slice(1, 0, 2)}, {}, stream);
               },
               TOPS_ERROR_SHAPE, {"add"}) == "as expected";
  }

  bool plan_is_right() const {
    const tops_tensor* input = x_.get();
    return rows_are(
        Tensor::make([&](tops_tensor** out) { return tops_plan_run(plan_.get(), &input, 1, out, 1); }), 2, 0);
  }

 private:
  static constexpr int64_t kRows = 64;
  static constexpr int64_t kColumns = 4096;  // enough for threads

  static bool rows_are(const Tensor& result, int64_t factor, int64_t shift) {
    const float* elements = result.data<float>();
    for (int64_t r = 0; r < kRows; ++r) {
      const float* row = elements + r * kColumns;
      if (std::count(row, row + kColumns, static_cast<float>(factor * r + shift)) != kColumns) return false;
    }
    return true;
  }

  Command add_{"add"};
  Command argmax_{"argmax", {int_attr("axis", 0)}};
  Stream stream_{3};
  Tensor x_ = run("copy", {counting({kRows, 1}).broadcast({kRows, kColumns})});
  Owned<tops_plan, tops_plan_release> plan_;
};

bool callers_agree() {
  const Shared shared;
  const auto calls_are_right = [&](int caller) {
    for (int i = 0; i < 6; ++i) {
      if (!shared.eager_calls_are_right(caller + i) || !shared.plan_is_right()) return false;
    }
    return true;
  };
  return count_passes(kCallers, calls_are_right) == kCallers;
}

void skip_unless_children_have_threads() {
#ifdef HAS_THREAD_SANITIZER
  SKIP("ThreadSanitizer allows a forked child no threads");
#endif
}

bool passes_in_child(const std::function<bool()>& body) {
  return in_child([&] { return body() ? 0 : 1; }) == 0;
}

// It comes first, so that these are the process's first calls.
TEST_CASE("16 threads may make the first call at once") {
  CHECK(count_passes(kCallers, [](int i) {
          return values(run("negative", {filled({3}, static_cast<float>(i))})) ==
                 Floats(3, static_cast<float>(-i));
        }) == kCallers);
}

TEST_CASE("16 threads share commands, inputs, streams and a plan") { CHECK(callers_agree()); }

TEST_CASE("so do the threads of a forked child", "[fork]") {
  skip_unless_children_have_threads();
  CHECK(passes_in_child(callers_agree));
}

TEST_CASE("a child forked after threaded work has threads of its own", "[fork]") {
  skip_unless_children_have_threads();
  REQUIRE(runs_on(3));
  CHECK(
      passes_in_child([] { return runs_on(3) && runs_on(2) && passes_in_child([] { return runs_on(4); }); }));
  CHECK(runs_on(3));
}

TEST_CASE("a child works that was forked while other threads were calling", "[fork]") {
#ifdef HAS_SANITIZER_MALLOC
  SKIP("a sanitizer's own locks may be held at the fork");
#endif
  const Shared shared;
  REQUIRE(shared.eager_calls_are_right(0));
  std::atomic<bool> done = false;
  const auto fork_or_call = [&](int caller) {
    const bool forks = caller == 0;
    bool right = true;
    for (int i = 0; !done; ++i) {
      const auto calls = [&] { return shared.eager_calls_are_right(i); };
      if (!(forks ? passes_in_child(calls) : calls())) right = false;
      if (forks && i == 20) done = true;
    }
    return right;
  };
  CHECK(count_passes(3, fork_or_call) == 3);
}

TEST_CASE("so does one that was forked while they looked up a communicator", "[fork]") {
#ifdef HAS_SANITIZER_MALLOC
  SKIP("a sanitizer's own locks may be held at the fork");
#endif
  const auto has_one_rank = [] { return tops_communicator_size(TOPS_ALONE) == 1; };
  std::atomic<bool> done = false;
  const auto fork_or_call = [&](int caller) {
    bool right = true;
    for (int i = 0; !done; ++i) {
      right = right && (caller == 0 ? passes_in_child(has_one_rank) : has_one_rank());
      if (caller == 0 && i == 20) done = true;
    }
    return right;
  };
  CHECK(count_passes(3, fork_or_call) == 3);
}

TEST_CASE("a call inside the host's own OpenMP region is right, and stays on its caller") {
#ifdef _OPENMP
  constexpr int kTasks = 50000;  // so many that any other thread would get some
  const Shared shared;
  const Stream stream(3);
  std::atomic<int> right = 0;
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 6; ++i) {
    if (shared.eager_calls_are_right(i) && shared.plan_is_right() &&
        Tasks(stream, kTasks, 0).on_caller == kTasks)
      ++right;
  }
  CHECK(right == 6);
  // A region of one thread leaves the processors free.
#pragma omp parallel num_threads(1)
  right = runs_on(3) ? 1 : 0;
  CHECK(right == 1);
#else
  SKIP("this build has no OpenMP");
#endif
}

}  // namespace
}  // namespace tops::test
