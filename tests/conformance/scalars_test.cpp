// Scalars, counters, and gradients at the ends of a domain or of the range. Each test runs on every backend.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "conformance/evaluate.h"

namespace tops::conformance {
namespace {

using Catch::Matchers::ContainsSubstring;

Array floats(const Reals& values) { return row(TOPS_FLOAT32, values); }
Array number(Real value) { return scalar(TOPS_FLOAT64, value); }

bool all_nan(const Array& x) {
  return !x.values.empty() && std::ranges::all_of(x.values, [](Real value) { return std::isnan(value); });
}

// With a gradient of the output that is not all ones.
Reals gradient_from(const Target& backend, const Problem& problem, const Array& output_grad) {
  require_types({output_grad.dtype, problem.inputs[0].dtype});
  Call call = forward_call(problem);
  call.pass = TOPS_BACKWARD;
  call.output_grads = {{&output_grad}};
  call.results.assign(problem.inputs.size(), {});
  call.results[0].wanted = true;
  const Outcome outcome = Trial(call, placements()[0]).run(backend);
  REQUIRE(outcome.message.empty());
  const Array& bits = outcome.results[0];
  return from_bits(bits.dtype, bits.shape, bits.bits).values;
}

}  // namespace

TEST_CASE("each counter gives unrelated numbers, and 0 those of no counter") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT32, TOPS_INT64});
  const Attrs attrs = {list_attr("shape", {16}), int_attr("seed", 7)};
  const auto draw = [&](Real counter) {
    return evaluate(backend, {"random_uniform", attrs, {from_values(TOPS_INT64, {}, {counter})}}).values;
  };
  CHECK(draw(0) == evaluate(backend, {"random_uniform", attrs}).values);
  const Reals counters = {0, 1, 2, 4, -1, 0x1p32L, 0x1p61L, 0x1p62L, -0x1p63L};
  std::set<Real> seen;
  for (const Real counter : counters) {
    for (const Real value : draw(counter)) seen.insert(value);
  }
  CHECK(seen.size() == 16 * counters.size());

  const auto kept = [&](Real step) {
    const Problem problem = {
        "dropout", {int_attr("seed", 7)}, {floats(Reals(1000, 1)), scalar(TOPS_INT64, step)}};
    return evaluate(backend, problem).values;
  };
  const Reals first = kept(0);
  const Reals second = kept(1);
  for (const size_t shift : {0, 1}) {
    int alike = 0;
    for (size_t n = 0; n + shift < first.size(); ++n) alike += first[n + shift] == second[n] ? 1 : 0;
    CHECK(std::abs(alike - 500) < 80);
  }
}

TEST_CASE("in arithmetic beside a 16-bit float only the result is rounded") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT32, TOPS_INT64});
  const auto halves = [](const Reals& values) { return row(TOPS_FLOAT16, values); };
  const auto gives = [&](const Problem& problem) { return evaluate(backend, problem).values; };
  const Array large = number(65536);
  CHECK(gives({"multiply", {}, {halves({0.25, 0}), large}}) == Reals{16384, 0});
  CHECK(gives({"multiply", {}, {scalar(TOPS_INT64, 65536), halves({0.25})}}) == Reals{16384});
  CHECK(gives({"multiply", {}, {halves({0x1p15L}), number(0x1p-30L)}}) == Reals{0x1p-15L});
  CHECK(gives({"divide", {}, {halves({1024}), large}}) == Reals{0x1p-6L});
  CHECK(gives({"divide", {}, {large, halves({4})}}) == Reals{16384});
  CHECK(gives({"subtract", {}, {large, halves({65504})}}) == Reals{32});
  CHECK(gives({"add", {}, {row(TOPS_BFLOAT16, {-256}), number(257)}}) == Reals{1});
  CHECK(gives({"remainder", {}, {large, halves({7})}}) == Reals{2});
  CHECK(gives({"pow", {}, {halves({-1}), scalar(TOPS_INT64, 2049)}}) == Reals{-1});
  CHECK(gives({"mse_loss", {}, {halves({2048}), number(2049)}}) == Reals{1});
  CHECK(gives({"distance", {}, {halves({2048}), number(2049)}}) == Reals{1});
  CHECK(gives({"scatter_add", {}, {halves({-65504}), row(TOPS_INT64, {0}), large}}) == Reals{32});
  CHECK(gradient_from(backend, {"multiply", {}, {halves({1, 1}), large}}, halves({0.25, 0})) ==
        Reals{16384, 0});
}

TEST_CASE("an op that compares or chooses rounds its scalar first") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT16, TOPS_FLOAT32});
  const Array x = row(TOPS_FLOAT16, {0.1L});
  CHECK(gradient(backend, {"clip", {}, {x, number(0.1L)}}, 0).values == Reals{1});
  CHECK(gradient(backend, {"maximum", {}, {x, number(0.1L)}}, 0).values == Reals{0.5});
  CHECK(evaluate(backend, {"distance", {string_attr("metric", "hamming")}, {x, number(0.1L)}}).values ==
        Reals{0});
}

TEST_CASE("an optimiser refuses a bad lr or step in a tensor, and writes nothing") {
  const Target& backend = each_backend();
  require_types({TOPS_FLOAT32});
  const client::Stream& stream = backend.streams[1];
  const auto on_device = [&](const Shape& shape, const std::vector<float>& values) {
    return near(stream, client::Tensor::of(shape, values));
  };
  const std::vector<float> start = {1, 2, 3};
  const auto refuses = [&](const char* op, float lr, float step, const char* cause) {
    INFO(op << " with lr " << lr << " at step " << step);
    const client::Command command(op, {}, backend.name);
    // The parameter, and the moments or the velocity.
    client::Tensors state;
    while (std::ssize(state) < std::min(command.info().output_count, 3))
      state.push_back(on_device({3}, start));
    client::Tensors inputs = {state[0], on_device({3}, {4, 5, 6}), on_device({}, {lr})};
    inputs.insert(inputs.end(), state.begin() + 1, state.end());
    const tops_slot_info* next =
        tops_op_input(tops_command_op(command.get()), static_cast<int32_t>(inputs.size()));
    if (next != nullptr && std::string_view(next->name) == "step") inputs.push_back(on_device({}, {step}));
    CHECK_THROWS_WITH((command.forward(inputs, state, stream), stream.wait()), ContainsSubstring(cause));
    for (const client::Tensor& each : state) {
      const client::Tensor here = client::Tensor::create(TOPS_FLOAT32, {3});
      bring_back(stream, each, here);
      CHECK(here.values<float>() == start);
    }
  };
  for (const float bad : {-1.0F, HUGE_VALF, std::nanf("")}) {
    for (const char* op : {"sgd", "rmsprop", "adam", "adamw", "lamb"})
      refuses(op, bad, 1, "lr must be finite and 0 or more");
  }
  for (const float bad : {0.0F, 0.5F, HUGE_VALF, std::nanf("")}) {
    for (const char* op : {"adam", "adamw", "lamb"})
      refuses(op, 0.5, bad, "step must be finite and 1 or more");
  }
}

TEST_CASE("an optimiser's step is right where a gradient's square is out of range") {
  const Target& backend = each_backend();
  const auto stepped = [&](const char* op, Real g, double eps) {
    Problem problem = {
        op, {float_attr("eps", eps)}, {floats({1}), floats({g}), number(0.0625), floats({0}), floats({0})}};
    if (std::string_view(op) == "adam") problem.inputs.push_back(scalar(TOPS_INT64, 1));
    return evaluate(backend, problem);
  };
  for (const auto& [g, eps] : {std::pair(1e20L, 1e-8), std::pair(1e30L, 1e-8), std::pair(1e-30L, 0.0)}) {
    CHECK(is_near(stepped("adam", g, eps), {0.9375}, 1e-6L));
    CHECK(is_near(stepped("rmsprop", g, eps), {0.375}, 1e-6L));
  }
  CHECK(stepped("adam", 0, 1e-50).values == Reals{1});
}

TEST_CASE("outside its domain a function's gradient is NaN") {
  const Target& backend = each_backend();
  const Array below = floats({-1.5, -2, -1e30L, -kInf});
  for (const char* op :
       {"log", "log1p", "log2", "log10", "sqrt", "rsqrt", "asin", "acos", "acosh", "atanh"}) {
    INFO(op);
    CHECK(all_nan(gradient(backend, {op, {}, {below}}, 0)));
  }
  CHECK(all_nan(gradient(backend, {"acosh", {}, {floats({-1, 0.5})}}, 0)));
  CHECK(all_nan(gradient(backend, {"atanh", {}, {floats({2, kInf})}}, 0)));
  for (const size_t slot : {0, 1}) {
    CHECK(all_nan(gradient(backend, {"xlogy", {}, {floats({3}), below}}, slot)));
    CHECK(all_nan(gradient(backend, {"pow", {}, {floats({-2}), floats({0.5})}}, slot)));
  }
  const Problem no_probabilities = {"binary_cross_entropy", {}, {floats({-0.5, 1.5}), floats({0, 1})}};
  CHECK(all_nan(gradient(backend, no_probabilities, 0)));
  for (const char* op : {"fmod", "remainder"})
    CHECK(all_nan(gradient(backend, {op, {}, {floats({3, kInf}), floats({0, 2})}}, 1)));
}

TEST_CASE("an activation is right with a large or a small attribute, or refuses it") {
  const Target& backend = each_backend();
  const auto with = [](const char* op, const char* name, double value, Real x) {
    return Problem{op, {float_attr(name, value)}, {floats({x})}};
  };
  CHECK(gradient(backend, with("elu", "alpha", 3e38, -1000), 0).values == Reals{0});
  CHECK(is_near(evaluate(backend, with("leaky_relu", "negative_slope", 1e-50, -1e30L)), {-1e-20L}, 1e-6L));
  CHECK(is_near(evaluate(backend, with("softplus", "beta", 0x1p-30, -100 * 0x1p30L)),
                {std::exp(-100.0L) * 0x1p30L}, 1e-6L));
  CHECK(is_near(evaluate(backend, with("softplus", "beta", -1, 0)), {-std::log(2.0L)}, 1e-6L));
  for (const double bad : {0.0, 1e-50, 1e39, std::nan("")})
    CHECK(is_refused(backend, with("softplus", "beta", bad, 1)));
  CHECK(is_refused(backend, with("elu", "alpha", 1e39, 0)));
}

TEST_CASE("isclose is right where the difference or a tolerance overflows") {
  const Target& backend = each_backend();
  require_types({TOPS_BOOL});
  const auto is_close = [&](const char* name, double tolerance) {
    return evaluate(backend, {"isclose", {float_attr(name, tolerance)}, {floats({3e38L}), floats({-3e38L})}})
               .values[0] != 0;
  };
  CHECK(!is_close("rtol", 1.5));
  CHECK(is_close("rtol", 2.5));
  CHECK(!is_close("atol", 4e38));
  CHECK(is_close("atol", 7e38));
}

TEST_CASE("replace_if makes one test, whatever the types of its value and its gradient") {
  const Target& backend = each_backend();
  require_float64(backend);
  // In float32 the first two are 0.1 from the comparand; in float64 they are further.
  const Array x = floats({0.1L, -0.1L, 0.2L});
  const Attrs attrs = {string_attr("condition", "within_eps"), float_attr("eps", 0.1)};
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    const Problem problem = {"replace_if", attrs, {x, row(type, {7}), floats({1e-10L})}};
    CHECK(evaluate(backend, problem).values == Reals{7, 7, x.values[2]});
    CHECK(gradient_from(backend, problem, row(TOPS_FLOAT64, {1, 1, 1})) == Reals{0, 0, 1});
  }
}

TEST_CASE("a histogram of one value has it in the middle bin") {
  const Target& backend = each_backend();
  require_types({TOPS_INT64});
  for (const Real x : {1e-20L, 0.1L, 0x1p52L, 1e30L})
    CHECK(evaluate(backend, {"histogram", {int_attr("bins", 4)}, {floats({x, x})}}).values ==
          Reals{0, 0, 2, 0});
}

TEST_CASE("a norm's gradient is right where the norm or an element's share of it is out of range") {
  const Target& backend = each_backend();
  const auto slopes = [&](double ord, const Reals& x) {
    return gradient(backend, {"vector_norm", {float_attr("ord", ord)}, {floats(x)}}, 0);
  };
  CHECK(is_near(slopes(0.5, {0x1p-100L, 0x1p100L}), {0x1p100L, 1}, 1e-6L));
  CHECK(is_near(slopes(1.5, {-0x1p-100L, 0x1p100L}), {-0x1p-100L, 1}, 1e-6L));
  CHECK(is_near(slopes(0.5, {0x1p-100L, 0x1p127L, 0x1p127L}), {std::sqrt(0x1p229L), 2, 2}, 1e-6L));
  if (std::string_view(backend.name) == "metal") return;  // it flushes subnormals
  CHECK(is_near(slopes(2, {0x1p-149L, 0x1p-149L}), {std::sqrt(0.5L), std::sqrt(0.5L)}, 1e-6L));
}

TEST_CASE("the gradient of a running product is right where the product is out of range") {
  const Target& backend = each_backend();
  const auto slopes = [&](const Reals& x, const Reals& g) {
    return gradient_from(backend, {"cumulative_prod", {}, {floats(x)}}, floats(g));
  };
  constexpr Real kBig = 0x1p100L;
  CHECK(slopes({kBig, kBig}, {0, 1}) == Reals{kBig, kBig});
  CHECK(slopes({1 / kBig, 1 / kBig}, {0, 1}) == Reals{1 / kBig, 1 / kBig});
  CHECK(slopes({kBig, kBig, 0, 1 / kBig}, {0, 0, 0, 1}) == Reals{0, 0, kBig, 0});
  // The product climbs to 2^400 and comes back, over several of a kernel's pieces.
  Reals x(400, 2);
  x.resize(800, 0.5);
  Reals g(800);
  g.back() = 1;
  CHECK(slopes(x, g) == Reals(x.rbegin(), x.rend()));
}

}  // namespace tops::conformance
