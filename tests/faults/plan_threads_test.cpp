// Threads that run one plan at once. It needs only bool, int64 and float32.
#include <latch>

#include "graph/varying.h"
#include "support/callers.h"

namespace tops::test {
namespace {

// A stream whose pool calls `meet` in each parallel loop, and so in the middle of a run.
struct MeetingStream {
  explicit MeetingStream(std::function<void()> function) : meet(std::move(function)) {
    tops_stream_options options = {};
    options.size = sizeof options;
    options.threads = 2;
    options.pool_context = this;
    options.pool = [](void* self, int32_t count, void (*task)(void*, int32_t), void* context) {
      static_cast<MeetingStream*>(self)->meet();
      for (int32_t i = 0; i < count; ++i) task(context, i);
    };
    stream = Stream(options);
  }

  std::function<void()> meet;
  Stream stream;
};

constexpr int64_t kParallel = 1 << 18;  // elements, for which an elementwise op uses its threads

// If the runs took turns, the first would wait for ever.
TEST_CASE("runs that share nothing written are under way at once") {
  std::latch all_running(3);
  const MeetingStream meeting([&] { all_running.arrive_and_wait(); });
  const Tensor shared = filled({kParallel}, 1);
  const Graph graph;
  const Tensor state = graph.input(shared);
  graph.ops().into(state, "add", {state, graph.input(shared)});
  const Plan plan = graph.compile(Fusion::On, meeting.stream);
  CHECK(count_passes(3, [&](int caller) {
          const Tensor own = filled({kParallel}, static_cast<float>(caller));
          plan.run({own, shared});
          return values(own).back() == static_cast<float>(caller + 1);
        }) == 3);
}

TEST_CASE("runs that write one tensor take turns") {
  constexpr int kRuns = 50;
  const Tensor total = filled({4096}, 0);
  for (const bool is_bound : {true, false}) {
    const Graph graph;
    const Tensor x = is_bound ? graph.bind(total) : graph.input(total);
    graph.ops().into(x, "copy", {graph.ops()("add", {x.flip(0), number(1)}).flip(0)});
    const Plan plan = graph.compile();
    count_passes(4, [&](int) {
      for (int i = 0; i < kRuns; ++i) plan.run(is_bound ? Tensors() : Tensors{total});
      return true;
    });
  }
  CHECK(values(total) == Floats(4096, 2 * 4 * kRuns));
}

TEST_CASE("a run that would wait for its own thread is refused") {
  std::function<void()> again;
  const MeetingStream meeting([&] { again(); });
  const Tensor total = filled({kParallel}, 0);
  const Graph graph;
  graph.ops().into(total, "add", {total, number(1)});
  const Plan plan = graph.compile(Fusion::On, meeting.stream);
  std::string message;
  again = [&] { message = message_of([&] { plan.run(); }); };
  plan.run();
  CHECK(message == "the plan is already running on this thread");
}

TEST_CASE("threads run one plan over constants at many sizes, with their own scalars and seeds") {
  const Tensor weights = Tensor::make(tops_tensor_constant, nullptr, run("sin", {counting({96, 128})}).get());
  const auto program = [&](const Ops& ops, const Tensor& x, const Tensor& factor, int64_t seed) {
    const Tensor hidden = ops("relu", {ops("multiply", {ops("matmul", {x, weights}), factor})});
    const Tensor dropped = ops("dropout", {hidden}, {int_attr("seed", seed)});
    return Tensors{dropped, ops("negative", {ops("nonzero", {dropped})})};
  };
  const Graph graph;
  const Tensor x = varying_input(graph, {1, 96}, {"rows"});
  const Tensor factor = graph.scalar(number(1));
  check(tops_graph_set_seed(graph.get(), graph.scalar(Tensor::scalar_int(0)).get(), nullptr));
  const Plan plan = graph.output(program(graph.ops(), x, factor, 0)).compile(Fusion::On, Stream(2));
  const auto runs_are_right = [&](int caller) {
    bool is_right = true;
    for (int64_t i = 0; i < 30; ++i) {
      const Tensor rows = counting({1 + (caller + i * i) % 11, 96});
      const Tensor own = number(caller - 2.5);
      const Tensors found = plan.run({rows, own, Tensor::scalar_int(i)});
      const Tensors expected = program(Ops(), rows, own, i);
      is_right = is_right && bits_of(found[0]) == bits_of(expected[0]) &&
                 bits_of(found[1]) == bits_of(expected[1]) && usage_of(plan).derived_bytes > 0;
    }
    return is_right;
  };
  CHECK(count_passes(6, runs_are_right) == 6);
}

}  // namespace
}  // namespace tops::test
