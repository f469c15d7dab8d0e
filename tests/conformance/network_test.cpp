// The promises of docs/numerics.md for the network ops, with the right answers written out.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "conformance/evaluate.h"
#include "conformance/samples.h"

namespace tops::conformance {
namespace {

Array floats(const Reals& values) { return row(TOPS_FLOAT32, values); }

}  // namespace

TEST_CASE("the softmax of a row of -inf is zeros, and so is its gradient") {
  const Target& backend = each_backend();
  const Array hidden = floats({-kInf, -kInf, -kInf});
  CHECK(evaluate(backend, {"softmax", {}, {hidden}}).values == Reals{0, 0, 0});
  CHECK(evaluate(backend, {"log_softmax", {}, {hidden}}).values == hidden.values);
  for (const char* op : {"softmax", "log_softmax"})
    CHECK(gradient(backend, {op, {}, {hidden}}, 0).values == Reals{0, 0, 0});
}

TEST_CASE("log_softmax keeps a result near 0") {
  CHECK(is_near(evaluate(each_backend(), {"log_softmax", {}, {floats({0, -30})}}),
                {-9.357622968840e-14L, -30}, 1e-6L));
}

TEST_CASE("a channels-last group_norm loses nothing to a large mean") {
  const Target& backend = each_backend();
  std::array<float, 4> pixels = {60000, 60002, 60004, 60006};
  const client::Tensor x = client::Tensor::wrap(pixels.data(), TOPS_FLOAT32, {1, 2, 2}, {4, 1, 2});
  const client::Tensor out = evaluate(backend, "group_norm", {x}, {client::int_attr("groups", 1)});
  const auto* values = static_cast<const float*>(tops_tensor_data(out.get()));
  CHECK(is_near(floats({values, values + 4}), {-1.3416394L, 0.4472131L, -0.4472131L, 1.3416394L}, 1e-6L));
}

TEST_CASE("norms neither overflow nor underflow") {
  const Target& backend = each_backend();
  for (const Real scale : {1e25L, 1e-25L}) {
    const Arrays inputs = {floats({scale, 7 * scale})};
    CHECK(is_near(evaluate(backend, {"rms_norm", {float_attr("eps", 0)}, inputs}), {0.2L, 1.4L}, 1e-6L));
    CHECK(is_near(evaluate(backend, {"layer_norm", {float_attr("eps", 0)}, inputs}), {-1, 1}, 1e-6L));
  }
}

TEST_CASE("an infinite pixel spoils only the weights that meet it") {
  const Array x = from_values(TOPS_FLOAT32, {1, 1, 2, 3}, {1, 2, kInf, 3, 4, 5});
  const Array weight = from_values(TOPS_FLOAT32, {1, 1, 1, 2}, {1, 1});
  CHECK(gradient(each_backend(), {"conv", {}, {x, weight}}, 1).values == Reals{10, kInf});
}

TEST_CASE("a product of int8 is exact beyond what float32 holds") {
  const Target& backend = each_backend();
  require_types({TOPS_INT8, TOPS_INT32});
  const Array x = row(TOPS_INT8, Reals(2001, 127));
  CHECK(evaluate(backend, {"matmul", {}, {x, x}}).values == Reals{32274129});
}

TEST_CASE("decoding from a cache repeats the bits of a causal prefill") {
  const Target& backend = each_backend();
  Random random(1);
  const Array q = random.between(TOPS_FLOAT32, {1, 4, 150, 24}, -2, 2);
  const Array k = random.between(TOPS_FLOAT32, {1, 2, 150, 24}, -2, 2);
  const Array v = random.between(TOPS_FLOAT32, {1, 2, 150, 24}, -2, 2);
  const Attrs causal = {bool_attr("causal", true)};
  const Array whole = evaluate(backend, {"attention", causal, {q, k, v}});
  for (const int64_t length : {1, 7, 64, 129, 150}) {
    CAPTURE(length);
    const Array query = slice(q, 2, length - 1, length);
    const std::vector<Bits> expected = slice(whole, 2, length - 1, length).bits;
    CHECK(evaluate(backend, {"attention", causal, {query, k, v, {}, row(TOPS_INT64, {Real(length)})}}).bits ==
          expected);
    CHECK(evaluate(backend, {"attention", causal, {query, slice(k, 2, 0, length), slice(v, 2, 0, length)}})
              .bits == expected);
  }
}

}  // namespace tops::conformance
