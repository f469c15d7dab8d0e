// Writes to results, checkpoints and gradients of gradients, when memory runs out.
#include "faults/shortage.h"

namespace tops::test {

TEST_CASE("writes to results, checkpoints and second derivatives survive the failure of each allocation") {
  NEEDS_HEAP();
  const Tensor data = floats({1, 2, 3});
  fail_each_allocation([&](Shortage& call) {
    const auto graph = call.make<tops_graph, tops_graph_release>(tops_graph_create, nullptr);
    const auto record = [&](const char* op, const Tensors& inputs, const Tensor& out = {}) {
      return call.forward(Command(op).get(), tops_graph_stream(graph.get()), inputs, {out})[0];
    };
    const Tensor x = call.tensor(tops_graph_input, graph.get(), data.get());
    const auto gradient_of = [&](const Tensor& result) {
      const tops_tensor* by = x.get();
      return call.tensor(tops_graph_grad, graph.get(), result.get(), nullptr, &by, 1);
    };
    call(tops_graph_begin_checkpoint, graph.get());
    const Tensor y = record("square", {x});
    const Tensor part = call.tensor(tops_tensor_slice, y.get(), 0, 1, 3, 1);
    record("add", {y, x}, y);
    record("sin", {part}, part);
    call(tops_graph_end_checkpoint, graph.get());
    const Tensor first = gradient_of(y);
    record("square", {first}, first);
    for (const Tensor& output : {part, gradient_of(first)})
      call(tops_graph_output, graph.get(), output.get());

    const auto stream = call.stream(1);
    const auto plan =
        call.make<tops_plan, tops_plan_release>(tops_graph_compile, graph.get(), stream.get(), nullptr);
    const tops_tensor* input = data.get();
    call.note(call.fill(Tensors(2), [&](tops_tensor** entries, int32_t count) {
      return tops_plan_run(plan.get(), &input, 1, entries, count);
    }));
    call.finish();
  });
}

}  // namespace tops::test
