// Softmax, the norms and cross_entropy, at each length and layout that gives a row to the threads in another
// way. Some of the rows are ones that the usual path must leave to the formulas.
#include <catch2/catch_test_macros.hpp>
#include <limits>

#include "backends/gpu/problems.h"

namespace tops::conformance {
namespace {

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

Array ordinary(tops_dtype type, const Shape& shape) { return values(type, shape, Values::Ordinary); }

// Ordinary values, changed by their index on `axis` and in the whole.
template <class Change> Array varied(tops_dtype type, const Shape& shape, size_t axis, Change change) {
  Reals all = ordinary(type, shape).values;
  const int64_t inner = count({shape.begin() + static_cast<int64_t>(axis) + 1, shape.end()});
  for (int64_t n = 0; n < std::ssize(all); ++n) all[n] = change(n / inner % shape[axis], n, all[n]);
  return from_values(type, shape, all);
}

// Rows that are far from 0, whose squares overflow, that drift, or that are all one number.
Array activations(tops_dtype type, const Shape& shape, size_t axis) {
  const Real drift = 1000 / static_cast<Real>(count(shape));
  return varied(type, shape, axis, [&](int64_t row, int64_t n, Real x) {
    const std::array kinds = {x + 3000, x * 1e25L, x + static_cast<Real>(n) * drift, 0.1L};
    return row % 7 < std::ssize(kinds) ? kinds[row % 7] : x;
  });
}

// Rows whose peak rises to the end, that are masked but for a few elements, or that are wholly masked.
Array logits(tops_dtype type, const Shape& shape, size_t axis = 0) {
  const Real drift = 60 / static_cast<Real>(count(shape));
  return varied(type, shape, axis, [&](int64_t row, int64_t n, Real x) {
    const std::array kinds = {x + static_cast<Real>(n) * drift, n % 1021 < 3 ? x - 500 : -kInfinity,
                              -kInfinity};
    return row % 5 < std::ssize(kinds) ? kinds[row % 5] : x;
  });
}

// Its last row must have the same bits alone, where the problem is small and gets another variant.
Problem batched(Problem problem) {
  problem.batches = {{}};
  return problem;
}

Problem norm(const char* op, const Array& x, int64_t parameters, const Attrs& attrs = {}) {
  return {op, attrs, {x, ordinary(x.dtype, {parameters}), ordinary(x.dtype, {parameters})}};
}

Problem not_finite(Problem problem) {
  problem.gradients = Gradients::NotFinite;
  return problem;
}

Array labels(const Shape& shape, int64_t classes) {
  return Random(1).between(TOPS_INT64, shape, 0, static_cast<Real>(classes - 1));
}

}  // namespace

TEST_CASE("rows that share a warp", "[rows]") {
  check(batched(not_finite({"softmax", {}, {logits(TOPS_FLOAT16, {1401, 24})}})));
  check(batched(norm("layer_norm", activations(TOPS_FLOAT32, {701, 50}, 0), 50)));
}

TEST_CASE("rows that several warps hold", "[rows]") {
  check(batched(norm("rms_norm", activations(TOPS_BFLOAT16, {9, 4104}, 0), 4104)));
  check(batched(norm("group_norm", activations(TOPS_FLOAT32, {8, 6, 700}, 0), 6, {int_attr("groups", 2)})));
}

TEST_CASE("rows that are read twice", "[rows]") {
  check(batched(forward_only({"softmax", {}, {logits(TOPS_FLOAT32, {3, 33'001})}})));
  check({"cross_entropy",
         {int_attr("ignore_index", 7)},
         {ordinary(TOPS_FLOAT32, {3, 17'000}), from_values(TOPS_INT64, {3}, {16'999, 7, 0}),
          ordinary(TOPS_FLOAT32, {17'000})}});
}

TEST_CASE("rows that are cut into pieces", "[rows]") {
  check(norm("batch_norm", activations(TOPS_FLOAT32, {2, 3, 66'000}, 1), 3));
  check(forward_only({"log_softmax", {}, {logits(TOPS_BFLOAT16, {2, 132'000})}}));
}

TEST_CASE("rows that lie side by side", "[rows]") {
  check(norm("batch_norm", activations(TOPS_BFLOAT16, {2100, 40}, 1), 40));
  const auto spoil_one = [](int64_t, int64_t n, Real x) {
    return n == 5000 ? std::numeric_limits<Real>::quiet_NaN() : x;
  };
  check({"cross_entropy",
         {float_attr("label_smoothing", 0.1), string_attr("reduction", "none")},
         {varied(TOPS_FLOAT32, {2, 1100, 17}, 0, spoil_one), labels({2, 17}, 1100)}});
}

TEST_CASE("equal output gradients cancel exactly in every row of a large norm", "[rows]") {
  const client::Stream stream(0, test::device());
  const auto on_device = [&](const client::Tensor& x) { return test::copy_to(test::device(), x, stream); };
  const client::Tensors inputs = {on_device(test::counting({1100, 50})), on_device(test::filled({50}, 0.1F)),
                                  on_device(test::filled({50}, 1))};
  const client::Tensor g = on_device(test::filled({1100, 50}, 3));
  for (const char* op : {"layer_norm", "batch_norm"}) {
    CAPTURE(op);
    const client::Tensors gradients = client::Command(op).backward({g}, inputs, {}, 0b111, {}, stream);
    CHECK((test::fetch(gradients[0], stream) == test::Floats(size_t{1100} * 50, 0)));
    CHECK(test::fetch(gradients[2], stream) == test::Floats(50, 3300));
  }
}

TEST_CASE("more rows than the emulators have time for", "[.card]") {
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_BFLOAT16}) {
    check(batched({"log_softmax", {}, {logits(type, {35, 1001})}}));
    check(norm("layer_norm", activations(type, {3, 17'000}, 0), 17'000));
    check({"softmax", {int_attr("axis", 1)}, {logits(type, {3, 21, 530}, 2)}});
    check(norm("batch_norm", activations(type, {11'003, 3}, 1), 3));
    check(batched({"softmax", {}, {logits(type, {7, 50'257})}}));
    check(batched({"log_softmax", {}, {logits(type, {4, 151'936})}}));
    check(norm("layer_norm", activations(type, {4099, 264}, 0), 264));
    check(norm("batch_norm", activations(type, {300'007, 4}, 1), 4));
    check(norm("group_norm", activations(type, {3, 8, 136, 136}, 0), 8, {int_attr("groups", 1)}));
    check({"cross_entropy", {}, {ordinary(type, {3, 140'000}), Random(1).between(type, {3, 140'000}, 0, 1)}});
  }
}

}  // namespace tops::conformance
