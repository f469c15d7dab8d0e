// The network ops where a step would cancel or leave the range, although the result does not.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "conformance/evaluate.h"

namespace tops::conformance {
namespace {

Array floats(const Reals& values) { return row(TOPS_FLOAT32, values); }
Array floats(const Shape& shape, const Reals& values) { return from_values(TOPS_FLOAT32, shape, values); }
// One head of width 1.
Array head(const Reals& values) { return floats({1, 1, std::ssize(values), 1}, values); }
// One sample with one channel, which every norm takes as one slice.
Array slice_of(const Reals& values) { return floats({1, 1, std::ssize(values)}, values); }

Array norm_gradient(const Target& backend, const char* op, double eps, const Reals& x, Real weight,
                    const Reals& g) {
  Problem problem = {op, {float_attr("eps", eps)}, {slice_of(x), floats({weight})}};
  if (std::string_view(op) == "group_norm") problem.attrs.push_back(int_attr("groups", 1));
  return gradient(backend, problem, 0, slice_of(g));
}

}  // namespace

TEST_CASE("equal output gradients give a centred norm a gradient of exactly 0") {
  const Target& backend = each_backend();
  for (const char* op : {"layer_norm", "group_norm", "batch_norm"}) {
    for (const Reals& x : {Reals{1}, Reals(7, 1), Reals{1e-4L, 3e-4L, -7e-4L}, Reals(601, 2)}) {
      CAPTURE(op, x.size());
      CHECK(norm_gradient(backend, op, 1e-12, x, 3, Reals(x.size(), 0.1L)).values == Reals(x.size(), 0));
    }
  }
}

TEST_CASE("a norm's gradient keeps its digits where its terms cancel") {
  const Target& backend = each_backend();
  // Only eps is left: g weight eps / (x^2 + eps)^1.5.
  CHECK(is_near(norm_gradient(backend, "rms_norm", 1e-9, {3}, 3, {0.1L}), {0.3e-9L / 27}, 1e-4L));
  CHECK(is_near(norm_gradient(backend, "rms_norm", 1e-9, {0, 1, 7}, 1, {0, 3, 21}),
                {0, 3e-9L / std::pow(50 / 3.0L, 1.5L), 21e-9L / std::pow(50 / 3.0L, 1.5L)}, 1e-3L));
  CHECK(is_near(norm_gradient(backend, "layer_norm", 1e-9, {1, 7}, 3, {0.1L, 0.7L}),
                {-0.9e-9L / 27, 0.9e-9L / 27}, 1e-3L));
  // A large mean costs no digits: this is the gradient for [1, 0, 0].
  const Real third = 1.1F / std::sqrt(2 / 3.0L) / 3;
  CHECK(is_near(norm_gradient(backend, "layer_norm", 0, {1, 2, 3}, 1.1L, {1e6 + 1, 1e6, 1e6}),
                {third / 2, -third, third / 2}, 1e-5L));
}

TEST_CASE("a norm's gradient neither overflows nor underflows on the way") {
  const Target& backend = each_backend();
  for (const Real s : {1e30L, 1e-30L}) {
    CAPTURE(s);
    const Real third = s / std::sqrt(2 / 3.0L) / 3;
    CHECK(is_near(norm_gradient(backend, "layer_norm", 0, {s, 2 * s, 3 * s}, s, {s, 0, 0}),
                  {third / 2, -third, third / 2}, 1e-5L));
    CHECK(is_near(norm_gradient(backend, "rms_norm", 0, {s, s}, s, {s, 0}), {s / 2, -s / 2}, 1e-5L));
  }
}

TEST_CASE("a softmax's gradient does not overflow on the way") {
  const Target& backend = each_backend();
  const Array x = floats({0, std::log(3.0L)});
  CHECK(is_near(gradient(backend, {"softmax", {}, {x}}, 0, floats({3e38L, -3e38L})), {1.125e38L, -1.125e38L},
                1e-5L));
  CHECK(is_near(gradient(backend, {"log_softmax", {}, {x}}, 0, floats({3e38L, 3e38L})), {1.5e38L, -1.5e38L},
                1e-5L));
}

// Channel n has its outlier at sample n, so some channels mislead any guess of the mean from a few samples.
TEST_CASE("batch_norm and its gradients are right wherever a channel has an outlier") {
  const Target& backend = each_backend();
  constexpr int64_t kSide = 400;
  constexpr Real kOutlier = 64;
  constexpr Real kWeight = 3;
  constexpr double kEps = 2;
  const auto matrix = [](Real on_diagonal, Real elsewhere) {
    Reals values(kSide * kSide, elsewhere);
    for (int64_t n = 0; n < kSide; ++n) values[n * kSide + n] = on_diagonal;
    return values;
  };
  const Problem problem = {
      "batch_norm",
      {float_attr("eps", kEps)},
      {floats({kSide, kSide}, matrix(kOutlier, 0)), floats(Reals(kSide, kWeight)), floats(Reals(kSide, 5))}};
  const Real mean = kOutlier / kSide;
  const Real gain = 1 / std::sqrt(kOutlier * mean - mean * mean + kEps);
  const Real high = (kOutlier - mean) * gain;
  const Real low = -mean * gain;
  CHECK(is_near(evaluate(backend, problem), matrix(kWeight * high + 5, kWeight * low + 5), 1e-5L));

  const Array g = floats({kSide, kSide}, matrix(101, 1));
  const Real along = 100 * high / kSide;
  const auto by_x = [&](Real centred_g, Real standard) {
    return kWeight * gain * (centred_g - along * standard);
  };
  CHECK(is_near(gradient(backend, problem, 0, g), matrix(by_x(99.75L, high), by_x(-0.25L, low)), 1e-5L));
  CHECK(is_near(gradient(backend, problem, 1, g), Reals(kSide, 100 * high), 1e-5L));
  CHECK(is_near(gradient(backend, problem, 2, g), Reals(kSide, 500), 1e-5L));
}

TEST_CASE("batch_norm with its statistics given has the whole range") {
  const Target& backend = each_backend();
  const auto problem = [](Real x, Real weight, Real mean, Real variance) {
    return Problem{"batch_norm",
                   {float_attr("eps", 0)},
                   {floats({1, 1}, {x}), floats({weight}), {}, floats({mean}), floats({variance})}};
  };
  CHECK(is_near(evaluate(backend, problem(3e38L, 1, -3e38L, 100)), {6e37L}, 1e-6L));
  CHECK(is_near(evaluate(backend, problem(1e-20L, 1e30L, 0, 1e-30L)), {1e25L}, 1e-6L));
  CHECK(is_near(evaluate(backend, problem(1e30L, 1e-35L, 0, 1e30L)), {1e-20L}, 1e-6L));
  CHECK(
      is_near(gradient(backend, problem(0, 1e30L, 0, 1e-30L), 0, floats({1, 1}, {1e-20L})), {1e25L}, 1e-6L));
  CHECK(is_near(gradient(backend, problem(3e38L, 1, -3e38L, 100), 1), {6e37L}, 1e-6L));
  CHECK(evaluate(backend, problem(3, 1, 0, 0)).values == Reals{0});
  CHECK(std::isnan(evaluate(backend, problem(3, 1, 0, -1)).values[0]));
}

TEST_CASE("attention ranks scores that overflow") {
  const Target& backend = each_backend();
  const Array v = head({5, 6, 7});
  const Array k = head({1e20L, 3e20L, 2e20L});
  const Problem problem = {"attention", {}, {head({1e20L, -1e20L, 0}), k, v}};
  CHECK(is_near(evaluate(backend, problem), {6, 5, 6}, 1e-6L));
  CHECK(is_near(gradient(backend, problem, 2), {4 / 3.0L, 4 / 3.0L, 1 / 3.0L}, 1e-6L));
  CHECK(evaluate(backend,
                 {"attention", {float_attr("scale", 1e38)}, {head({1e38L}), k, v, floats({0, -kInf, 0})}})
            .values == Reals{7});
  // Only a step overflows: the scores are 0 and log(3).
  CHECK(
      is_near(evaluate(backend, {"attention",
                                 {float_attr("scale", 1e-37)},
                                 {head({1e30L}), head({1e9L, 1e9L + 1e7L * std::log(3.0L)}), head({0, 4})}}),
              {3}, 1e-4L));
}

TEST_CASE("attention averages the greatest values") {
  const Problem problem = {"attention", {}, {head({0}), head(Reals(100, 0)), head(Reals(100, 3e38L))}};
  CHECK(is_near(evaluate(each_backend(), problem), {3e38L}, 1e-5L));
}

TEST_CASE("losses do not overflow on the way") {
  const Target& backend = each_backend();
  const Arrays apart = {floats({3e38L}), floats({-3e38L})};
  CHECK(is_near(gradient(backend, {"mse_loss", {}, apart}, 0, floats({}, {0.125})), {1.5e38L}, 1e-6L));
  CHECK(is_near(
      evaluate(backend, {"smooth_l1_loss", {float_attr("beta", 3e38)}, {floats({2e38L}), floats({-2e38L})}}),
      {2.5e38L}, 1e-6L));
  CHECK(is_near(evaluate(backend, {"binary_cross_entropy",
                                   {bool_attr("logits", true), float_attr("pos_weight", 1e30)},
                                   {floats({-1e30L}), floats({1}), floats({1e-30L})}}),
                {1e30L}, 1e-6L));
  CHECK(is_near(
      evaluate(backend,
               {"cross_entropy", {}, {floats({2, 2}, {3e38L, 0, 3e38L, 0}), row(TOPS_INT64, {1, 1})}}),
      {3e38L}, 1e-6L));
}

TEST_CASE("an attribute of a network op that float32 would lose is refused") {
  const Target& backend = each_backend();
  const Array x = head({0.5, 1});
  CHECK(is_refused(backend, {"attention", {float_attr("scale", 1e-60)}, {x, x, x}}));
  CHECK(is_refused(backend, {"layer_norm", {float_attr("eps", 1e-60)}, {x}}));
  CHECK(is_refused(backend, {"smooth_l1_loss", {float_attr("beta", 1e60)}, {x, x}}));
  CHECK(is_refused(backend, {"binary_cross_entropy", {float_attr("pos_weight", 1e60)}, {x, x}}));
}

}  // namespace tops::conformance
