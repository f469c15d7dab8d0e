// Extreme calls with the right value for each, whatever the random cases happen to reach.
#include <catch2/catch_test_macros.hpp>

#include "client/handles.h"

namespace {

using namespace tops::client;
using Floats = std::vector<float>;

constexpr int64_t kVast = int64_t{1} << 56;

// "" if the op takes these.
std::string refusal(const char* op, const Tensors& inputs, const Attrs& attrs) {
  try {
    Command(op, attrs).infer(inputs);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Tensor floats(const Shape& shape) { return Tensor::shape_only(TOPS_FLOAT32, shape); }

struct Pool {
  int64_t extent, kernel, stride, dilation, before, after;

  Shape padding() const { return {before, after}; }

  std::string refusal() const {
    return ::refusal("max_pool", {floats({1, 1, extent})},
                     {int_attr("kernel", kernel), int_attr("stride", stride), int_attr("dilation", dilation),
                      list_attr("padding", padding())});
  }

  // By looking at every tap.
  bool is_valid() const {
    int64_t windows = 0;
    for (int64_t start = -before; start + (kernel - 1) * dilation < extent + after;
         start += stride, ++windows) {
      bool has_element = false;
      for (int64_t at = start; at < start + kernel * dilation; at += dilation)
        has_element |= at >= 0 && at < extent;
      if (!has_element) return false;
    }
    return windows > 0;
  }
};

}  // namespace

TEST_CASE("a pooling is refused exactly when a window has no element") {
  int64_t valid = 0;
  for (int64_t number = 0; number < 4 * 3 * 6 * 6 * 9 * 9; ++number) {
    int64_t rest = number;
    const auto digit = [&](int64_t base) { return std::exchange(rest, rest / base) % base; };
    const Pool pool = {digit(4), 1 + digit(3), 1 + digit(6), 1 + digit(6), digit(9), digit(9)};
    valid += pool.is_valid() ? 1 : 0;
    if (pool.refusal().empty() != pool.is_valid()) FAIL("number " << number << ": " << pool.refusal());
  }
  CHECK(valid > 1000);
}

TEST_CASE("a pooling's inference does not visit its windows") {
  CHECK(Pool{2, kVast, 1, 1, kVast - 1, kVast - 1}.refusal().empty());
  CHECK(Pool{2, kVast, 1, 1, kVast - 1, kVast}.refusal().ends_with("has no element of x"));
  // Only the window that starts at -1 steps over x, and a stride of 2 leaves that one out.
  CHECK(Pool{kVast - 1, 2, 1, kVast, kVast, kVast}.refusal().find("steps over") != std::string::npos);
  CHECK(Pool{kVast - 1, 2, 2, kVast, kVast, kVast}.refusal().empty());
}

TEST_CASE("an empty cross_entropy does not walk its batch") {
  const Tensor x = Tensor::create(TOPS_FLOAT32, {kVast, 3, 0});
  const Command loss("cross_entropy", {string_attr("reduction", "sum")});
  if (tops_dtype_enabled(TOPS_BOOL) == 0) SKIP("bool is left out of this build");
  CHECK(loss.forward({x, x})[0].values<float>() == Floats{0});
}

// For UBSan, which sees any step from a null address.
TEST_CASE("operands of width 0 may have no address") {
  const Tensor none = Tensor::wrap(nullptr, TOPS_FLOAT32, {1, 2, 2, 0});
  CHECK(run("matmul", {none, none.permute({0, 1, 3, 2})}).values<float>() == Floats(8, 0));
  const Tensor values = Tensor::of<float>({1, 2, 2, 1}, {1, 3, 5, 7});
  CHECK(run("attention", {none, none, values}).values<float>() == Floats{2, 2, 6, 6});
}

TEST_CASE("a quotient of integers does not round its scalar first") {
  if (tops_dtype_enabled(TOPS_INT16) == 0 || tops_dtype_enabled(TOPS_FLOAT64) == 0)
    SKIP("a type is left out of this build");
  // 132104.0709, where 16777216 / 127 is 132104.0630.
  CHECK(run("divide", {Tensor::scalar_int(16777217), Tensor::of<int16_t>({}, {127})}).values<float>() ==
        Floats{132104.078125F});
}

TEST_CASE("attributes that would give NaN or noise are refused") {
  const Tensor x = floats({1, 1, 2, 2});
  const auto refuses = [](const char* op, const Tensors& inputs, const char* name, double value) {
    CAPTURE(op, name, value);
    CHECK(refusal(op, inputs, {float_attr(name, value)}).starts_with(std::string(op) + ": " + name));
  };
  for (const double value : {1e60, 1e-60}) {
    refuses("vector_norm", {x}, "ord", -value);
    refuses("cdist", {x, x}, "p", value);
    refuses("attention", {x, x, x}, "softcap", value);
  }
  refuses("attention", {x, x, x}, "scale", 1e60);
  refuses("vector_norm", {x}, "ord", 1e20);
  refuses("layer_norm", {x}, "eps", 1e60);
  refuses("sgd", {x, x, Tensor::scalar_float(1)}, "weight_decay", 1e60);
  refuses("rope", {x, Tensor::scalar_int(1)}, "theta", 1e-60);
  if (tops_dtype_enabled(TOPS_INT8) == 0) return;
  CHECK(refusal("cumulative_sum", {Tensor::shape_only(TOPS_INT8, {INT64_MAX})},
                {bool_attr("include_initial", true)})
            .ends_with("overflows 64 bits"));
}

TEST_CASE("batch_norm takes x to 0 where the variance given and eps are both 0") {
  const Tensor zero = Tensor::of<float>({1}, {0});
  const Tensors inputs = {Tensor::of<float>({2, 1}, {0, 3}), {}, {}, zero, zero};
  CHECK(run("batch_norm", inputs, {float_attr("eps", 0)}).values<float>() == Floats{0, 0});
}

TEST_CASE("a norm of the highest power is the greatest magnitude") {
  const Tensor x = Tensor::of<float>({3}, {0.5F, -3, 2});
  CHECK(run("vector_norm", {x}, {float_attr("ord", 65536)}).values<float>() == Floats{3});
}
