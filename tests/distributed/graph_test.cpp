// Collectives in plans.
#include "distributed/support.h"
#include "support/heap.h"

namespace tops::test {
namespace {

Tensor record(const Graph& graph, const char* op, const Tensor& x, const Tensor& out = {}) {
  return graph.ops().all(world().command(op), {x}, {out})[0];
}

float ranks() { return static_cast<float>(world().size); }

}  // namespace

TEST_CASE("a gradient passes collectives", "[device]") {
  const Graph graph(tops_stream_device(stream().get()));
  const Tensor data = to_device(floats({static_cast<float>(world().rank), 1}));
  const Tensor x = graph.input(data);
  const Tensor loss = graph.ops()("sum", {graph.ops()("square", {record(graph, "all_gather", x)})});
  const Plan plan = graph.output(graph.grad(loss, {x})).compile(Fusion::On, stream());
  // Each rank's loss has all the ranks' x.
  for (int round = 0; round < 2; ++round)
    CHECK(values(to_host(plan.run({data})[0])) ==
          Floats{2 * ranks() * static_cast<float>(world().rank), 2 * ranks()});
}

TEST_CASE("compiling sends nothing") {
  if (world().rank != 0) return;
  const Graph graph;
  CHECK(graph.output({record(graph, "all_reduce", floats({1}))}).compile().info().step_count == 1);
}

TEST_CASE("no collective is dropped or moved, whatever a rank does with it") {
  const Graph graph;
  const Tensor total = floats({1, 1});
  const Tensor first = record(graph, "all_reduce", graph.ops()("negative", {floats({1})}));
  record(graph, "all_reduce", total, world().rank % 2 == 0 ? total : Tensor());
  if (world().rank == 0) graph.output({first});
  const Tensors results = graph.compile().run();
  if (world().rank == 0) CHECK(values(results[0]) == Floats{-ranks()});
  CHECK(values(total) == Floats(2, world().rank % 2 == 0 ? ranks() : 1));
}

TEST_CASE("a run that fails on one rank fails on all") {
  const Graph graph;
  const auto index = [](int64_t place) { return Tensor::of<int64_t>({1}, {place}); };
  const Tensor before = record(graph, "all_reduce", floats({1, 2}));
  const Tensor picked = graph.ops()("take", {before, graph.input(index(0))});
  const Plan plan = graph.output({record(graph, "all_reduce", record(graph, "broadcast", picked))}).compile();
  const bool is_first = world().rank == 0;
  CHECK_REFUSED(plan.run({index(is_first ? 9 : 0)}), ARGUMENT, "command 1, take");
  CHECK(message_of([&] { plan.run({is_first ? floats({0}) : index(0)}); }).find("input 0 is float32") !=
        std::string::npos);
  CHECK(values(plan.run({index(1)})[0]) == Floats{2 * ranks() * ranks()});
}

// MPI's own are counted too, so this needs there to be no other rank.
TEST_CASE("the library allocates nothing for a collective in a plan") {
  if (!can_watch_heap() || world().size > 1) SKIP("it counts malloc, on one rank");
  const Graph graph;
  const Tensor x = filled({100}, 1);
  record(graph, "all_reduce", x, x);
  const Plan plan = graph.compile();
  const int64_t before = allocation_count();
  check(tops_plan_run(plan.get(), nullptr, 0, nullptr, 0));
  const int64_t after = allocation_count();
  CHECK(after == before);
}

}  // namespace tops::test
