// Every op of the registry, on the conformance runner's problems: a plan gives the eager bits, forward and
// backward, and its run allocates nothing.
#include <algorithm>
#include <catch2/generators/catch_generators_range.hpp>
#include <deque>

#include "cli/check/memory.h"
#include "cli/check/reference.h"
#include "cli/check/trial.h"
#include "graph/allocations.h"
#include "graph/support.h"

namespace tops::test {
namespace {

using conformance::Array;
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

// The calling thread starts its team once.
Stream started_stream() {
  Stream stream(3);
  Command("exp").forward({filled({1 << 20}, 0)}, {}, stream);
  return stream;
}

bool is_float(tops_dtype dtype) { return dtype >= TOPS_FLOAT16 && dtype <= TOPS_FLOAT64; }

class Posed {
 public:
  Posed(const Problem& problem, const conformance::Layout& layout, const Stream& stream)
      : problem_(problem), command_(conformance::command_for(problem)), stream_(stream) {
    for (const Array& array : problem.inputs) {
      if (!array || array.is_scalar) {
        inputs_.push_back(array ? conformance::stand_in(array) : Tensor());
        continue;
      }
      images_.emplace_back(array, layout, 0);
      inputs_.push_back(memories_.emplace_back(images_.back(), stream).tensor(true));
      const int32_t slot = count_of(inputs_) - 1;
      const uint32_t flags = conformance::input_slot(tops_command_op(command_.get()), slot)->flags;
      if ((flags & TOPS_SLOT_DIFFERENTIABLE) != 0 && is_float(array.dtype)) differentiable_.push_back(slot);
    }
  }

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
    Tensors outputs;
    for (const Tensor& like : expected) outputs.push_back(Tensor::create(like.dtype(), like.shape()));
    CHECK(allocations_in_run(plan, fed, outputs) == 0);
    for (size_t i = 0; i < outputs.size(); ++i) {
      INFO("result " << i);
      CHECK((bits_of(outputs[i]) == bits_of(expected[i])));
    }
    return true;
  }

 private:
  Tensors forward(const Ops& ops, const Tensors& inputs) const {
    const Array& form = problem_.output;
    return ops.all(command_, inputs, {form ? Tensor::create(form.dtype, form.shape) : Tensor()},
                   (uint64_t{1} << command_.info().output_count) - 1);
  }

  // The outputs, and then the gradients, for which the first output is its own seed.
  Tensors run_eagerly() const {
    Tensors results = forward(Ops(stream_.get()), inputs_);
    if (differentiable_.empty() || !is_float(results[0].dtype()) || problem_.output ||
        problem_.gradients == conformance::Gradients::None)
      return results;
    uint64_t wanted = 0;
    for (const int32_t slot : differentiable_) wanted |= uint64_t{1} << std::min(slot, 63);
    const Tensors gradients = command_.backward({results[0]}, inputs_, results, wanted, {}, stream_);
    for (const int32_t slot : differentiable_) results.push_back(gradients[slot]);
    return results;
  }

  const Problem& problem_;
  Command command_;
  const Stream& stream_;
  std::deque<conformance::Image> images_;
  std::deque<conformance::Memory> memories_;
  Tensors inputs_;
  std::vector<int32_t> differentiable_;
};

bool is_built(const Problem& problem) {
  return std::ranges::all_of(
      problem.inputs, [](const Array& x) { return !x || x.is_scalar || tops_dtype_enabled(x.dtype) != 0; });
}

}  // namespace

TEST_CASE("the count sees the library's allocations") {
  if (!can_count_allocations()) SKIP("malloc cannot be replaced here");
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
  const tops_op_info& info = *tops_op_describe(op);
  if ((info.flags & TOPS_OP_DYNAMIC_SHAPE) != 0) return;  // recording_test.cpp has the refusal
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
    if (reference->op() == std::string_view(info.name)) reference->pose(problems);
  }
  INFO(info.name);
  CHECK(checked > 0);
}

TEST_CASE("fused chains and long lists of operands allocate nothing") {
  if (!can_count_allocations()) SKIP("malloc cannot be replaced here");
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

}  // namespace tops::test
