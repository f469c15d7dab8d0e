// What an op's own geometry leaves out has no effect, even if it is infinite or NaN.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "conformance/evaluate.h"

namespace tops::conformance {
namespace {

// One channel of one sample.
Array line(const Reals& values, tops_dtype dtype = TOPS_FLOAT32) {
  return from_values(dtype, {1, 1, std::ssize(values)}, values);
}

Array gradient_from(const Target& backend, const Problem& problem, size_t slot, const Reals& output_grad) {
  const Array out = evaluate(backend, problem);
  const Array grad = from_values(out.dtype, out.shape, output_grad);
  Call call = forward_call(problem);
  call.pass = TOPS_BACKWARD;
  call.output_grads = {{&grad}};
  call.results.assign(problem.inputs.size(), {});
  call.results[slot].wanted = true;
  const Outcome outcome = Trial(call, placements()[0]).run(backend);
  CAPTURE(outcome.message, outcome.fault);
  REQUIRE((outcome.code == TOPS_OK && outcome.fault.empty()));
  return from_bits(outcome.results[slot].dtype, outcome.results[slot].shape, outcome.results[slot].bits);
}

// NaNs count as equal.
void expect(const Array& array, const Reals& expected) {
  const Array wanted = from_values(array.dtype, {std::ssize(expected)}, expected);
  CAPTURE(array.values, expected);
  CHECK(std::ranges::equal(array.values, wanted.values,
                           [](Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); }));
}

}  // namespace

TEST_CASE("a weight over padding changes nothing") {
  const Target& backend = each_backend();
  for (const Real bad : {kInf, kNan}) {
    const Attrs padded = {list_attr("padding", {1})};
    const Problem problem = {"conv", padded, {line({1, 2, 3}), line({bad, 1, 2}), row(TOPS_FLOAT32, {10})}};
    expect(evaluate(backend, problem), {15, bad, bad});
    expect(gradient(backend, problem, 0), {bad, bad, 3});
    expect(evaluate(backend, {"conv", padded, {line({5}), line({bad, 2, -bad})}}), {10});
    expect(evaluate(backend, {"conv", {list_attr("padding", {2})}, {line({5}), line({bad})}}),
           {0, 0, bad, 0, 0});
    expect(
        evaluate(backend, {"conv", {list_attr("padding", {2})}, {line({1, 2}), line({bad, 1, 2, 3, bad})}}),
        {8, 5});
  }
}

TEST_CASE("a transposed weight reaches only its own pixels") {
  const Target& backend = each_backend();
  for (const Real bad : {kInf, kNan}) {
    const Arrays inputs = {line({1, 2}), line({bad, 3})};
    expect(evaluate(backend, {"conv_transpose", {}, inputs}), {bad, bad, 6});
    expect(evaluate(backend,
                    {"conv_transpose", {list_attr("stride", {3}), list_attr("output_padding", {1})}, inputs}),
           {bad, 3, 0, bad, 6, 0});
    expect(evaluate(backend, {"conv_transpose", {list_attr("dilation", {3})}, inputs}), {bad, bad, 0, 3, 6});
    const Attrs cut = {list_attr("padding", {1, 0})};
    expect(gradient(backend, {"conv_transpose", cut, inputs}, 0), {3, bad});
    expect(gradient(backend, {"conv_transpose", cut, {line({bad, 2}), line({1, 1})}}, 1), {2, bad});
  }
}

TEST_CASE("a gradient reaches no weight that was over padding, and no pixel that was skipped") {
  const Target& backend = each_backend();
  for (const Real bad : {kInf, kNan}) {
    const Problem padded = {"conv", {list_attr("padding", {1})}, {line({1, 2, 3}), line({1, 1, 1})}};
    expect(gradient_from(backend, padded, 1, {bad, 1, 1}), {3, bad, bad});
    const Problem strided = {
        "conv", {list_attr("stride", {3})}, {line({1, 2, bad, 3, 4, bad}), line({1, 2})}};
    expect(evaluate(backend, strided), {5, 11});
    expect(gradient(backend, strided, 1), {4, 6});
    expect(gradient_from(backend, strided, 0, {bad, 1}), {bad, bad, 0, 1, 2, 0});
    const Problem dilated = {"conv", {list_attr("dilation", {3})}, {line({1, 2, bad, 3, 4}), line({1, 2})}};
    expect(evaluate(backend, dilated), {7, 10});
    expect(gradient(backend, dilated, 1), {3, 7});
  }
}

// The GPU kernels decline so long an axis, so there this is the decomposition.
TEST_CASE("padding of a billion takes no memory and has no effect") {
  const Target& backend = each_backend();
  constexpr int64_t kFar = int64_t{1} << 30;
  const Attrs attrs = {list_attr("padding", {kFar + 1, 0}), list_attr("stride", {kFar})};
  const Problem problem = {"conv", attrs, {line({2, 3}), line({kInf, 5, 7}), row(TOPS_FLOAT32, {1})}};
  expect(evaluate(backend, problem), {1, 32});
  expect(gradient_from(backend, problem, 1, {kNan, 2}), {0, 4, 6});
}

TEST_CASE("a convolution overflows only if its result does") {
  const Target& backend = each_backend();
  const tops_dtype type = GENERATE(as<tops_dtype>(), TOPS_FLOAT32, TOPS_FLOAT64);
  if (type == TOPS_FLOAT64) require_float64(backend);
  const Real big = std::ldexp(Real{1}, type == TOPS_FLOAT32 ? 127 : 1023);
  const Array x = line({big, big, -big}, type);
  expect(evaluate(backend, {"conv", {}, {x, line({1, 1, 1}, type)}}), {big});
  expect(evaluate(backend, {"conv", {}, {line({big, big, 3}, type), line({4, -4, 1}, type)}}), {3});
  expect(evaluate(backend, {"conv_transpose", {}, {x, line({1, 1, 1}, type)}}), {big, kInf, big, 0, -big});
  expect(gradient(backend, {"conv", {}, {x, line({1}, type)}}, 1), {big});
}

TEST_CASE("linear upsampling gives a tap of weight 0 no part") {
  const Target& backend = each_backend();
  const Attrs doubled = {list_attr("factor", {2}), string_attr("mode", "linear")};
  expect(evaluate(backend, {"upsample", doubled, {line({-kInf, -kInf})}}), {-kInf, -kInf, -kInf, -kInf});
  expect(gradient_from(backend, {"upsample", doubled, {line({0, 0})}}, 0, {kInf, 0, 0, 1}), {kInf, 1});
  const Attrs aligned = {list_attr("size", {5}), string_attr("mode", "linear"),
                         bool_attr("align_corners", true)};
  expect(evaluate(backend, {"upsample", aligned, {line({1, kInf, 3})}}), {1, kInf, kInf, kInf, 3});
  const Problem shrunk = {
      "upsample", {list_attr("size", {1}), string_attr("mode", "linear")}, {line({kNan, -kInf, kNan})}};
  expect(evaluate(backend, shrunk), {-kInf});
  expect(gradient_from(backend, shrunk, 0, {kInf}), {0, kInf, 0});
}

TEST_CASE("linear upsampling keeps the lowest finite number finite") {
  const Real lowest = -highest(TOPS_FLOAT32);
  const Problem problem = {"upsample",
                           {list_attr("size", {17, 23}), string_attr("mode", "linear")},
                           {from_values(TOPS_FLOAT32, {1, 1, 3, 5}, Reals(15, lowest))}};
  CHECK(is_near(evaluate(each_backend(), problem), Reals(size_t{17} * 23, lowest), 1e-6L));
}

TEST_CASE("a pool passes over padding and the pixels between its windows") {
  const Target& backend = each_backend();

  const Arrays x = {line({-kInf, kNan, 2, 4, kInf})};
  const Attrs cut = {list_attr("kernel", {2}), list_attr("stride", {3}), list_attr("padding", {1, 0})};
  expect(evaluate(backend, {"max_pool", cut, x}), {-kInf, 4});
  expect(evaluate(backend, {"average_pool", cut, x}), {-kInf, 3});
  expect(gradient_from(backend, {"max_pool", cut, x}, 0, {kNan, kInf}), {kNan, 0, 0, kInf, 0});
  expect(gradient_from(backend, {"average_pool", cut, x}, 0, {kNan, kInf}), {kNan, 0, kInf, kInf, 0});
}

TEST_CASE("what pad cuts, a triangle hides or where passes over has no effect") {
  const Target& backend = each_backend();
  const Problem pad = {"pad", {list_attr("before", {-1}), list_attr("after", {1})}, {line({kNan, 1})}};
  expect(evaluate(backend, pad), {1, 0});
  expect(gradient_from(backend, pad, 0, {kInf, kNan}), {0, kInf});
  const Problem tril = {"tril", {}, {from_values(TOPS_FLOAT32, {2, 2}, {1, kNan, 2, 3})}};
  expect(evaluate(backend, tril), {1, 0, 2, 3});
  expect(gradient_from(backend, tril, 0, {1, kInf, 1, 1}), {1, 0, 1, 1});
  const Problem where = {"where", {}, {row(TOPS_BOOL, {1, 0}), line({1, kNan}), line({kInf, 2})}};
  expect(evaluate(backend, where), {1, 2});
  expect(gradient_from(backend, where, 1, {1, kNan}), {1, 0});
}

TEST_CASE("rope keeps the part that it does not turn apart from the rest") {
  const Target& backend = each_backend();
  const Problem rope = {"rope", {int_attr("width", 2)}, {line({1, 2, kInf, kNan}), {}, line({0}), line({1})}};
  expect(evaluate(backend, rope), {-2, 1, kInf, kNan});
  expect(gradient_from(backend, rope, 0, {1, 2, kNan, kInf}), {2, -1, kNan, kInf});
  expect(gradient_from(backend, rope, 2, {1, 2, kNan, kInf}), {5});
}

}  // namespace tops::conformance
