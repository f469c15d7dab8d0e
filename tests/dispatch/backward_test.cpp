// What the core does around a backward kernel.
#include "support/api.h"

namespace tops::test {
namespace {

Tensor shape_of(const Shape& shape) { return Tensor::shape_only(TOPS_FLOAT32, shape); }

TEST_CASE("a gradient says which slots it needs") {
  const Command multiply("multiply");
  const tops_needs of_x = multiply.needs(1);
  CHECK((of_x.output_grads == 1 && of_x.inputs == 2 && of_x.outputs == 0 && of_x.input_shapes == 1));
  CHECK((multiply.needs(3).inputs == 3 && multiply.needs(3).input_shapes == 0));
  CHECK_REFUSED(Command("less").needs(1), UNSUPPORTED, "less backward: ", "not differentiable");
  CHECK_REFUSED(Command("rope").needs(2), TYPE, "input 'positions' has no gradient");

  const Tensor g = floats({1, 2});
  const Tensor y = floats({3, 4});
  const Tensors gradients = multiply.backward({g}, {shape_of({2}), y}, {}, 1);
  CHECK(values(gradients[0]) == Floats{3, 8});
  CHECK(!gradients[1]);
  CHECK_REFUSED(multiply.backward({g}, {shape_of({2}), y}, {}, 3), SLOTS,
                "multiply backward: input 'x' is shape-only, but its values are needed");
  CHECK_REFUSED(multiply.backward({g}, {{}, y}, {}, 1), SLOTS, "input 'x' is needed",
                "shape-only tensor will do");
  CHECK_REFUSED(multiply.backward({}, {y, y}, {}, 1), SLOTS, "the gradient of output 'out' is needed");
}

TEST_CASE("kernels never see the stand-ins for absent inputs") {
  const Command weigh("probe_weigh", {bool_attr("inputs_given", false)});
  const Tensors gradients = weigh.backward({floats({1, 2})}, {}, {}, 3, Tensors(3));
  CHECK(values(gradients[0]) == Floats{1, 2});
  CHECK(values(gradients[1]) == Floats{2, 4});
  CHECK(!gradients[2]);
}

TEST_CASE("backward checks shapes and types") {
  const Command multiply("multiply");
  const Tensor x = floats({1, 2});
  const Tensor three = floats({1, 2, 3});
  CHECK_REFUSED(multiply.backward({three}, {x, x}, {}, 1), SHAPE,
                "the gradient of output 'out' has shape [3] but must have [2]");
  CHECK_REFUSED(multiply.backward({x}, {x, x}, {three}, 1), SHAPE, "output 'out' has shape [3]");
  CHECK_REFUSED(multiply.backward({x}, {x, x}, {}, 0, {three}), SHAPE,
                "the gradient of input 'x' has shape [3]");
  CHECK_REFUSED(multiply.backward({Tensor::scalar_float(1)}, {x, x}, {}, 1), SLOTS, "not a scalar");
  CHECK_REFUSED(multiply.backward({x}, {x, Tensor::scalar_float(2)}, {}, 2), TYPE, "input 'y' is a scalar");
  CHECK_REFUSED(Command("clip").backward({x}, {x, x}, {}, 4), SLOTS, "input 'max' is missing");
  CHECK(values(multiply.backward({x}, {x, Tensor::scalar_int(3)}, {}, 1)[0]) == Floats{3, 6});

  NEEDS_DTYPE(TOPS_INT64);
  const Tensor whole = Tensor::of<int64_t>({2}, {1, 2});
  CHECK_REFUSED(multiply.backward({x}, {x, whole}, {}, 2), TYPE, "input 'y' is int64", "only floats");
  CHECK_REFUSED(multiply.backward({whole}, {x, x}, {}, 1), TYPE, "is int64 but must be a float");
  CHECK_REFUSED(multiply.backward({x}, {x, x}, {whole}, 1), TYPE,
                "output 'out' is int64 but must be float32");
  CHECK_REFUSED(multiply.backward({x}, {x, x}, {}, 0, {whole}), TYPE, "is int64 but must be float32");
}

TEST_CASE("gradients are summed over broadcast axes") {
  const Command add("add");
  const Tensor g = counting({2, 3}, 1);
  const Tensors gradients = add.backward({g}, {shape_of({2, 1}), shape_of({3})}, {}, 3);
  CHECK(gradients[0].shape() == Shape{2, 1});
  CHECK(values(gradients[0]) == Floats{6, 15});
  CHECK(values(gradients[1]) == Floats{5, 7, 9});
  CHECK(values(add.backward({g}, {shape_of({}), g}, {}, 1)[0]) == Floats{21});

  const Tensor strided = filled({3, 2}, 0).permute({1, 0});
  add.backward({g.reshape({1, 2, 3})}, {g, shape_of({1, 1, 1})}, {}, 0, {strided});
  CHECK(values(strided) == values(g));
}

TEST_CASE("an empty broadcast gives zeros") {
  const Command add("add");
  const Tensors inputs = {shape_of({2}), shape_of({0, 1})};
  const Tensors gradients = add.backward({counting({0, 2})}, inputs, {}, 2, {filled({2}, 7)});
  CHECK(values(gradients[0]) == Floats{0, 0});
  CHECK(gradients[1].shape() == Shape{0, 1});
  CHECK(values(add.backward({counting({0, 2})}, inputs, {}, 0, {filled({2}, 7)}, {}, 1)[0]) == Floats{7, 7});
}

TEST_CASE("gradients accumulate where asked") {
  const Command multiply("multiply");
  const Tensor g = floats({1, 2});
  const Tensor x = floats({3, 4});
  const Tensors gradients =
      multiply.backward({g}, {x, floats({5})}, {}, 0, {filled({2}, 100), floats({100})}, {}, 2);
  CHECK(values(gradients[0]) == Floats{5, 10});
  CHECK(values(gradients[1]) == Floats{111});
  CHECK(values(multiply.backward({g}, {x, x}, {}, 1, {}, {}, 1)[0]) == Floats{3, 8});

  const Tensor both = filled({2}, 100);
  CHECK_REFUSED(multiply.backward({g}, {x, x}, {}, 0, {both, both}, {}, 1), OVERLAP,
                "the gradient of input 'y' overlaps the gradient of input 'x'");
  CHECK_REFUSED(multiply.backward({g}, {x, x}, {}, 0, {both, both.flip(0)}, {}, 3), OVERLAP, "overlaps");
  multiply.backward({g}, {x, x}, {}, 0, {both, both}, {}, 3);
  CHECK(values(both) == Floats{106, 116});
}

TEST_CASE("a 16-bit gradient is summed and accumulated wide") {
  NEEDS_DTYPE(TOPS_BFLOAT16);
  // bfloat16 has 8 bits: 1 + 257 is 258, but 257 alone would round to 256, and so would 256 + 1.
  constexpr uint16_t kOne = 0x3f80;
  constexpr uint16_t k258 = 0x4381;
  const Tensor g = Tensor::of<uint16_t>({1}, {kOne}, TOPS_BFLOAT16).broadcast({257});
  const Tensor total = Tensor::of<uint16_t>({1}, {kOne}, TOPS_BFLOAT16);
  Command("add").backward({g}, {Tensor::shape_only(TOPS_BFLOAT16, {1}), g}, {}, 0, {total}, {}, 1);
  CHECK(total.values<uint16_t>() == std::vector<uint16_t>{k258});
}

TEST_CASE("a float64 output gradient is summed in float64") {
  NEEDS_DTYPE(TOPS_FLOAT64);
  const Tensor g = Tensor::of<double>({2}, {1e9 + 1, -1e9});
  CHECK(values(Command("add").backward({g}, {shape_of({1}), shape_of({2})}, {}, 1)[0]) == Floats{1});
}

TEST_CASE("a gradient in place does not spoil the others") {
  const Command weigh("probe_weigh");
  const Tensors inputs(3, shape_of({2}));
  const Tensor g = floats({1, 2});
  const Tensors gradients = weigh.backward({g}, inputs, {}, 3, {{}, g});
  CHECK(values(gradients[0]) == Floats{1, 2});
  CHECK(values(g) == Floats{2, 4});
  CHECK(values(gradients[2]) == Floats{3, 6});
  weigh.backward({g}, inputs, {}, 0, {{}, g}, {}, 2);
  CHECK(values(g) == Floats{6, 12});

  CHECK_REFUSED(weigh.backward({g}, inputs, {}, 0, {g.flip(0)}), OVERLAP,
                "overlaps the gradient of output 'out'");
  const Tensor x = floats({1, 2});
  CHECK_REFUSED(weigh.backward({g}, {x, x}, {}, 0, {x}), OVERLAP, "overlaps input 'first'");
}

TEST_CASE("a list's bit asks for the gradients of its floats") {
  NEEDS_DTYPE(TOPS_INT64);
  const Command concat("concat");
  const Tensor g = floats({1, 2});
  const Tensor whole = Tensor::shape_only(TOPS_INT64, {1});
  const Tensors gradients = concat.backward({g}, {whole, shape_of({1})}, {}, 1);
  CHECK((!gradients[0] && values(gradients[1]) == Floats{2}));
  CHECK_REFUSED(concat.backward({g}, {whole, whole}, {}, 1), TYPE, "only floats");
  CHECK_REFUSED(concat.backward({g}, {whole, shape_of({1})}, {}, 1, {floats({0})}), TYPE, "parts[0]");
}

TEST_CASE("data-dependent extents must agree in backward") {
  const Command positive("probe_positive");
  const Tensor x = floats({1, -1, 2});
  CHECK(positive.backward({floats({1, 1})}, {x}, {{}, floats({1, 2})}, 1)[0].shape() == Shape{3});
  CHECK_REFUSED(positive.backward({floats({1, 1})}, {x}, {{}, floats({1})}, 1), SHAPE,
                "output 'again' has shape [1] but must have [2]");
}

}  // namespace
}  // namespace tops::test
