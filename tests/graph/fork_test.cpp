// The child of a fork uses what another thread of its parent was using.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "graph/support.h"

namespace tops::test {
namespace {

// Whether `in_child` holds in each of several children, which start while a thread repeats `work`.
bool holds_in_children(const std::function<void()>& work, const std::function<bool()>& in_child) {
  constexpr int kPatienceSeconds = 60;  // only so that a failing test ends
  std::atomic<int> rounds = 0;
  std::atomic<bool> stops = false;
  std::thread other([&] {
    for (; !stops; ++rounds) work();
  });
  int status = 0;
  for (int i = 0; i < 8 && status == 0; ++i) {
    for (const int seen = rounds; rounds == seen;) std::this_thread::yield();
    const pid_t child = fork();
    if (child == 0) {
      alarm(kPatienceSeconds);
      _exit(in_child() ? 0 : 1);
    }
    if (child < 0 || waitpid(child, &status, 0) != child) status = -1;
  }
  stops = true;
  other.join();
  return status == 0;
}

}  // namespace

TEST_CASE("a forked child runs a plan that another thread was running") {
  const Tensor data = filled({1 << 16}, 1);
  const Graph graph;
  const Tensor product = graph.ops()("multiply", {data, graph.scalar(number(1))});
  const Plan plan = graph.output({graph.ops()("negative", {product})}).compile(Fusion::On, Stream(1));
  const Tensor given = filled(data.shape(), 0);
  double factor = 0;
  CHECK(holds_in_children([&] { plan.run({number(++factor)}); },
                          [&] { return values(plan.run({number(0.5)}, {given})[0]).back() == -0.5F; }));
}

TEST_CASE("a forked child records on a graph that another thread was using") {
  const Graph graph;
  const Tensor x = graph.bind(floats({3}));
  Tensor y = x;
  for (int i = 0; i < 200; ++i) y = graph.ops()("abs", {y});
  const Stream stream(1);
  // The gradient of `sign` is zero, so the graph grows little.
  CHECK(holds_in_children([&] { graph.grad(graph.ops()("sign", {y}), {x}); },
                          [&] {
                            graph.output({graph.ops()("square", {y})});
                            return values(graph.compile(Fusion::On, stream).run()[0]) == Floats{9};
                          }));
}

}  // namespace tops::test
