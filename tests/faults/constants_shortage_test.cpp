// Constants and their derived forms, with every allocation failing in turn.
#include <dlpack/dlpack.h>

#include "faults/shortage.h"

namespace tops::test {
namespace {

Tensor noise(const Shape& shape) {
  return run("random_normal", {}, {list_attr("shape", shape), int_attr("seed", 1)});
}

TEST_CASE("constants survive the failure of each allocation") {
  NEEDS_HEAP();
  start_team();
  const Tensor w = noise({64, 144});
  const Tensors rows = {noise({2, 64}), noise({9, 64})};
  const Tensor image = noise({1, 16, 12, 12});
  fail_each_allocation([&](Shortage& call) {
    const auto stream = call.stream(kTeam);
    const auto matmul = call.command("matmul");
    const Tensor frozen = call.tensor(tops_tensor_constant, stream.get(), w.get());
    for (const Tensor& x : rows) call.note(call.forward(matmul.get(), stream.get(), {x, frozen}));
    call.note(
        call.forward(call.command("conv").get(), stream.get(), {image, frozen.reshape({64, 16, 3, 3})}));
    DLManagedTensorVersioned* managed = nullptr;
    call(tops_tensor_to_dlpack, frozen.get(), &managed);
    call.note({call.tensor(tops_tensor_from_dlpack, managed)});
    // Without memory the data is null, and may be asked for again.
    call([&]() -> tops_error* {
      tops_tensor_data(frozen.get());
      return nullptr;
    });
    call.note({frozen});
    call.finish();
  });
}

TEST_CASE("a product needs no memory for a form") {
  NEEDS_HEAP();
  const Stream stream(1);
  const Command matmul("matmul");
  const Tensor w = noise({512, 512});
  const Tensor x = noise({8, 512});
  const Tensor frozen = Tensor::make(tops_tensor_constant, nullptr, w.get());
  const Tensor expected = matmul.forward({x, w}, {}, stream)[0];
  const Tensor out = Tensor::create(TOPS_FLOAT32, expected.shape());
  const std::vector<tops_tensor*> inputs = handles({x, frozen});
  tops_tensor* output = out.get();
  limit_heap(heap_use().bytes + (512 << 10));
  tops_error* error = tops_forward(matmul.get(), stream.get(), inputs.data(), 2, &output, 1, 0);
  limit_heap(INT64_MAX);
  check(error);
  CHECK(tops_tensor_derived_bytes(frozen.get()) == 0);
  CHECK(bits_of(out) == bits_of(expected));
}

TEST_CASE("a plan that has made its forms allocates nothing") {
  NEEDS_HEAP();
  start_team();
  const Stream stream(kTeam);
  const Tensor frozen = Tensor::make(tops_tensor_constant, nullptr, noise({1100, 256}).get());
  for (const Shape& shape : {Shape{1, 1100}, {4, 1100}, {30, 1100}, {2, 256}}) {
    const Tensor x = noise(shape);
    const Graph graph;
    const Tensor w = shape[1] == 256 ? frozen.permute({1, 0}) : frozen;
    const Plan plan = graph.output({graph.ops()("matmul", {graph.input(x), w})}).compile(Fusion::On, stream);
    const Tensor out = plan.run({x})[0];
    const tops_tensor* input = x.get();
    tops_tensor* output = out.get();
    const int64_t before = allocation_count();
    check(tops_plan_run(plan.get(), &input, 1, &output, 1));
    const int64_t allocations = allocation_count() - before;
    CHECK(allocations == 0);
  }
  CHECK(tops_tensor_derived_bytes(frozen.get()) > 0);
}

}  // namespace
}  // namespace tops::test
