// Every op of the registry, on the conformance runner's problems: a plan gives the eager bits, forward and
// backward, and its run allocates nothing. Its inputs have no memory while it is compiled, so a kernel that
// touches an element then crashes the test.
#include <catch2/generators/catch_generators_range.hpp>

#include "conformance/reference.h"
#include "graph/posed_problem.h"
#include "graph/support.h"
#include "support/heap.h"

namespace tops::test {
namespace {

using conformance::Problem;

int64_t allocations_in_run(const Plan& plan, const Tensors& inputs, const Tensors& outputs) {
  std::vector<tops_tensor*> given;
  for (const Tensors* list : {&inputs, &outputs}) {
    for (const Tensor& x : *list) given.push_back(x.get());
  }
  const int64_t before = allocation_count();
  check(tops_plan_run(plan.get(), given.data(), count_of(inputs), given.data() + inputs.size(),
                      count_of(outputs)));
  return allocation_count() - before;
}

void check_run(const Plan& plan, const Tensors& inputs, const Tensors& expected) {
  Tensors outputs;
  for (const Tensor& like : expected) outputs.push_back(Tensor::create(like.dtype(), like.shape()));
  CHECK(allocations_in_run(plan, inputs, outputs) == 0);
  for (size_t i = 0; i < outputs.size(); ++i) {
    INFO("result " << i);
    CHECK((bits_of(outputs[i]) == bits_of(expected[i])));
  }
}

// The calling thread starts its team once.
Stream started_stream() {
  Stream stream(3);
  Command("exp").forward({filled({1 << 20}, 0)}, {}, stream);
  return stream;
}

class Posed : PosedProblem {
 public:
  Posed(const Problem& problem, const conformance::Layout& layout, const Stream& stream)
      : PosedProblem(problem, layout), stream_(stream) {}

  // False for a problem that eager calls refuse too.
  bool check_plan() {
    Tensors expected;
    try {
      expected = run_eagerly();
    } catch (const Error&) {
      return false;
    }
    const Graph graph;
    Tensors fed;
    Tensors symbols = inputs_;
    for (size_t slot = 0; slot < inputs_.size(); ++slot) {
      if (!inputs_[slot] || problem_.inputs[slot].is_scalar) continue;
      fed.push_back(inputs_[slot]);
      symbols[slot] = graph.input(inputs_[slot]);
    }
    Tensors results = forward(graph.ops(), symbols);
    if (expected.size() > results.size()) {
      Tensors by;
      for (const int32_t slot : differentiable_) by.push_back(symbols[slot]);
      for (const Tensor& gradient : graph.grad(results[0], by, expected[0])) results.push_back(gradient);
    }
    const Plan plan = graph.output(results).compile(Fusion::On, stream_);
    check_run(plan, fed, expected);
    return true;
  }

 private:
  Tensors forward(const Ops& ops, const Tensors& inputs) const {
    return ops.all(command_, inputs, {first_output()}, (uint64_t{1} << command_.info().output_count) - 1);
  }

  // The outputs, and then the gradients, for which the first output is its own seed.
  Tensors run_eagerly() const {
    Tensors results = forward(Ops(stream_.get()), inputs_);
    if (wanted(results[0]) == 0 || problem_.output) return results;
    const Tensors gradients =
        command_.backward(seeds(results), inputs_, results, wanted(results[0]), {}, stream_);
    for (const int32_t slot : differentiable_) results.push_back(gradients[slot]);
    return results;
  }

  const Stream& stream_;
};

}  // namespace

TEST_CASE("the count sees the library's allocations") {
  if (!can_watch_heap()) SKIP("malloc cannot be replaced here");
  const Graph graph;
  const Plan plan = graph.output({graph.ops()("abs", {counting({4})})}).compile();
  const int64_t before = allocation_count();
  tops_tensor* output = nullptr;
  check(tops_plan_run(plan.get(), nullptr, 0, &output, 1));
  CHECK(allocation_count() > before);
  tops_tensor_release(output);
}

TEST_CASE("every op runs in a plan as it does eagerly, and allocates nothing") {
  static const conformance::References references = conformance::all_references();
  const tops_op* op = tops_op_at(GENERATE(range(0, tops_op_count())));
  if (!is_built(op)) return;
  const tops_op_info& info = *tops_op_describe(op);
  // An op whose size depends on the data is never prepared, and a test plugin's op has no reference.
  if ((info.flags & TOPS_OP_DYNAMIC_SHAPE) != 0 || info.family == std::string_view("probe")) return;
  const Stream stream = started_stream();
  int64_t checked = 0;
  conformance::Plan problems(op, true, 1, [&](const Problem& problem, int64_t number, conformance::Random&) {
    if (!is_built(problem)) return;
    const auto placements = conformance::placements();
    const conformance::Placement& placement =
        placements[number % 2 == 0 ? 0 : number / 2 % placements.size()];
    INFO(conformance::to_text(problem) << ", " << placement.name);
    checked += Posed(problem, placement.first, stream).check_plan() ? 1 : 0;
  });
  for (const auto& reference : references) {
    if (reference->op() == std::string_view(info.name)) reference->add_problems(problems);
  }
  INFO(info.name);
  CHECK(checked > 0);
}

// Each of these takes a path that a kernel has for large problems, or works in several pieces.
TEST_CASE("large problems run in a plan as they do eagerly, and allocate nothing") {
  const Stream stream = started_stream();
  const auto check_large = [&](const char* op, const Tensors& inputs, const Attrs& attrs = {}) {
    CAPTURE(op, inputs[0].shape());
    const Command command(op, attrs);
    Tensors expected = command.forward(inputs, {}, stream);
    const Graph graph;
    const Tensors symbols = graph.inputs(inputs);
    Tensors results = graph.ops().all(command, symbols);
    if ((command.info().flags & TOPS_OP_DIFFERENTIABLE) != 0 && inputs[0].dtype() == TOPS_FLOAT32) {
      results.push_back(graph.grad(results[0], {symbols[0]}, expected[0])[0]);
      expected.push_back(command.backward({expected[0]}, inputs, expected, 1, {}, stream)[0]);
    }
    check_run(graph.output(results).compile(Fusion::On, stream), inputs, expected);
  };
  const auto noise = [](const Shape& shape) {
    return run("random_normal", {}, {list_attr("shape", shape), int_attr("seed", 1)});
  };
  const Tensor line = noise({1 << 17});
  for (const char* op : {"sort", "cumulative_sum", "cumulative_prod", "var", "softmax", "histogram"})
    check_large(op, {line});
  check_large("topk", {line}, {int_attr("k", 5)});
  check_large("exp", {noise({300, 500}).permute({1, 0})});
  check_large("knn", {noise({20, 32}), noise({4000, 32})}, {int_attr("k", 3)});
  check_large("knn", {noise({20, 32}), noise({4000, 32})}, {int_attr("k", 300)});
  check_large("attention", {noise({1, 1, 900, 8}), noise({1, 1, 70, 8}), noise({1, 1, 70, 8})});
  check_large("cross_entropy", {noise({1300, 500}), run("softmax", {noise({1300, 500})})});
  const Shape two = {2};
  check_large("conv_transpose", {noise({7, 2, 100, 100}), noise({2, 4, 3, 3})}, {list_attr("stride", two)});
  check_large("conv_transpose", {noise({1, 2, 700, 100}), noise({2, 4, 3, 3})}, {list_attr("stride", two)});
  NEEDS_DTYPE(TOPS_INT64);
  const Tensor whole = run("cast", {noise({256, 150})}, {dtype_attr("dtype", TOPS_INT64)});
  check_large("matmul", {whole, whole.permute({1, 0})});
}

TEST_CASE("fused chains and long lists of operands allocate nothing") {
  if (!can_watch_heap()) SKIP("malloc cannot be replaced here");
  const Stream stream = started_stream();
  const Graph graph;
  const Ops ops = graph.ops();
  Tensors data;
  for (int i = 0; i < 20; ++i) data.push_back(counting({64, 1000}, static_cast<float>(i)));
  const Tensors x = graph.inputs(data);
  Tensor chain = x[0];
  for (size_t i = 1; i < x.size(); ++i) chain = ops("multiply", {ops("add", {chain, x[i]}), number(0.5)});
  const Tensor loss = ops("sum", {ops("tanh", {ops("multiply", {ops("concat", x), ops("mean", {chain})})})});
  const Plan plan = graph.output(graph.grad(loss, x)).compile(Fusion::On, stream);
  CHECK(plan.info().step_count < plan.info().command_count);
  Tensors outputs;
  for (const Tensor& like : data) outputs.push_back(Tensor::create(like.dtype(), like.shape()));
  CHECK(allocations_in_run(plan, data, outputs) == 0);
}

TEST_CASE("new scalars and seeds allocate nothing") {
  if (!can_watch_heap()) SKIP("malloc cannot be replaced here");
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor rate = graph.scalar(number(1));
  check(tops_graph_set_seed(graph.get(), graph.scalar(Tensor::scalar_int(1)).get(), nullptr));
  const Tensor scaled = ops("abs", {ops("multiply", {counting({8}), rate})});
  const Plan plan =
      graph.output({ops("dropout", {scaled}, {int_attr("seed", 1)})}).compile(Fusion::On, started_stream());
  CHECK(allocations_in_run(plan, {number(2), Tensor::scalar_int(2)}, {filled({8}, 0)}) == 0);
}

// The most memory that it takes stands for its work: looking at the whole graph takes some for each value.
TEST_CASE("a gradient costs no more for the steps of training that came before it") {
  if (!can_watch_heap()) SKIP("malloc cannot be replaced here");
  const Graph graph;
  const Ops ops = graph.ops();
  const Tensor w = graph.bind(filled({4}, 1));
  const auto step = [&] { ops.into(w, "sgd", {w, graph.grad(ops("sum", {w}), {w})[0], number(1)}); };
  // A list that doubles needs more too, but not at every one of these steps.
  int refused = 0;
  for (int i = 0; i < 3000; ++i) step();
  for (int i = 0; i < 10; ++i) {
    const Tensor loss = ops("sum", {w});
    const tops_tensor* by = w.get();
    tops_tensor* gradient = nullptr;
    limit_heap(heap_use().bytes + (32 << 10));
    tops_error* error = tops_graph_grad(graph.get(), loss.get(), nullptr, &by, 1, &gradient);
    limit_heap(INT64_MAX);
    refused += error != nullptr ? 1 : 0;
    tops_error_release(error);
    tops_tensor_release(gradient);
    step();
  }
  CHECK(refused < 5);
}

}  // namespace tops::test
