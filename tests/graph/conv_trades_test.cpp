// The trades of convolutions, winograd and fold_batch_norm: the bounds of docs/trades.md, and which bits
// stay.
#include <cmath>
#include <limits>

#include "graph/programs.h"

namespace tops::test {
namespace {

using Real = long double;
using Function = std::function<Tensor(const Ops&, const Tensor&)>;

constexpr Real kRounding = 0x1p-24L;
constexpr uint32_t kWinograd = TOPS_TRADE_WINOGRAD;

Tensor noise(const Shape& shape, uint64_t seed = 0) { return random_tensor(TOPS_FLOAT32, shape, seed); }
Tensor constant(const Tensor& x) { return Tensor::make(tops_tensor_constant, nullptr, x.get()); }

// Powers of two from 2^-20 to 2^20.
Tensor scales(const Shape& shape, uint64_t seed) {
  Floats all = values(noise(shape, seed));
  for (float& x : all) x = std::ldexp(1.0F, static_cast<int>(10 * x));
  return Tensor::of(shape, all);
}

Tensor channels_last(const Tensor& x) {
  const Shape shape = x.shape();
  const Tensor copy =
      Tensor::create(TOPS_FLOAT32, {shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
  Ops().into(copy, "cast", {x});
  return copy;
}

Tensor traded(uint32_t trades, const Function& function, const Tensor& x, int32_t threads = 2) {
  const Graph graph;
  graph.output({function(graph.ops(), graph.input(x))});
  return graph.compile(Fusion::On, Stream(threads), trades).run({x})[0];
}

Function conv_by(const Tensor& weight, const Shape& padding = {1}) {
  return [=](const Ops& ops, const Tensor& x) {
    return ops("conv", {x, weight}, {list_attr("padding", padding)});
  };
}

// The largest error of a conv by Winograd's method, in units of 2^-24 S, where S is that of docs/trades.md.
Real winograd_error(const Tensor& x, const Tensor& weight, const Shape& padding) {
  const Tensor y = traded(kWinograd, conv_by(constant(weight), padding), x);
  REQUIRE(bits_of(y) != bits_of(conv_by(weight, padding)(Ops(), x)));
  const Shape in = x.shape();
  const Shape out = y.shape();
  const Floats pixels = values(x);
  const Floats filters = values(weight);
  const Floats found = values(y);
  const auto pixel = [&](int64_t sample, int64_t channel, int64_t row, int64_t column) -> Real {
    row -= padding[0];
    column -= padding[1];
    if (row < 0 || row >= in[2] || column < 0 || column >= in[3]) return 0;
    return pixels[((sample * in[1] + channel) * in[2] + row) * in[3] + column];
  };
  Real worst = 0;
  for (int64_t position = 0; position < out[0] * out[2] * out[3]; ++position) {
    const int64_t sample = position / (out[2] * out[3]);
    const int64_t row = position / out[3] % out[2];
    const int64_t column = position % out[3];
    std::vector<Real> exact(out[1]);
    std::vector<Real> scale(out[1]);
    for (int64_t channel = 0; channel < in[1]; ++channel) {
      Real largest = 0;
      for (int64_t n = 0; n < 36; ++n)
        largest =
            std::max(largest, std::abs(pixel(sample, channel, row / 4 * 4 + n / 6, column / 4 * 4 + n % 6)));
      for (int64_t tap = 0; tap < 9; ++tap) {
        const Real value = pixel(sample, channel, row + tap / 3, column + tap % 3);
        for (int64_t output = 0; output < out[1]; ++output) {
          const Real factor = filters[(output * in[1] + channel) * 9 + tap];
          exact[output] += value * factor;
          scale[output] += largest * std::abs(factor);
        }
      }
    }
    for (int64_t output = 0; output < out[1]; ++output) {
      const Real error =
          std::abs(found[((sample * out[1] + output) * out[2] + row) * out[3] + column] - exact[output]);
      if (std::isnan(error)) return error;
      if (error > 0) worst = std::max(worst, error / (kRounding * scale[output]));
    }
  }
  return worst;
}

}  // namespace

TEST_CASE("a conv by Winograd's method keeps to its bound", "[bits][trades]") {
  struct Case {
    Shape image;
    int64_t outputs;
    Shape padding;  // top, left, bottom, right
  };
  const std::vector<Case> cases = {{{1, 16, 8, 8}, 16, {1, 1, 1, 1}},   {{2, 17, 11, 14}, 19, {0, 0, 0, 0}},
                                   {{1, 135, 7, 7}, 70, {1, 1, 1, 1}},  {{1, 22, 14, 13}, 33, {2, 0, 1, 7}},
                                   {{1, 16, 4, 239}, 17, {1, 1, 1, 1}}, {{3, 24, 21, 10}, 16, {6, 1, 0, 0}}};
  uint64_t seed = 0;
  for (const auto& [image, outputs, padding] : cases) {
    CAPTURE(image, outputs, padding);
    const Shape filter = {outputs, image[1], 3, 3};
    const Tensor x = noise(image, ++seed);
    const Tensor weight = noise(filter, ++seed);
    const auto scaled = [&](const Tensor& y, const Shape& shape) {
      return run("multiply", {y, scales(shape, ++seed)});
    };
    const Real bound = 164 * (90 + static_cast<Real>(image[1]) / 64);
    // Roundings mostly cancel, so a mistake far inside the bound would show here.
    CHECK(winograd_error(x, weight, padding) < 8);
    CHECK(winograd_error(run("add", {x, number(1000)}), run("abs", {weight}), padding) < bound);
    CHECK(winograd_error(scaled(x, {image[1], 1, 1}), scaled(weight, {outputs, image[1], 1, 1}), padding) <
          bound);
    CHECK(winograd_error(scaled(x, image), scaled(weight, filter), padding) < bound);
  }
}

TEST_CASE("Winograd's method gives a sample the same bits in any batch and layout, on any threads",
          "[bits][trades]") {
  const Tensor x = noise({5, 72, 14, 15});
  const Tensor weight = noise({83, 72, 3, 3}, 1);
  const Function conv = conv_by(constant(weight));
  const Tensor all = traded(kWinograd, conv, x, 1);
  for (const int32_t threads : {2, 7, 64}) {
    CAPTURE(threads);
    check_same_bits({traded(kWinograd, conv, channels_last(x), threads)}, {all});
    check_same_bits({traded(kWinograd, conv, x.slice(0, 3, 4), threads)}, {all.slice(0, 3, 4)});
  }
  check_same_bits({traded(kWinograd, conv, channels_last(x.flip(2).flip(3)).flip(2).flip(3))}, {all});
  // These have no derived form.
  check_same_bits({traded(kWinograd, conv_by(weight), x)}, {all});
  check_same_bits({traded(kWinograd, conv_by(channels_last(weight)), x)}, {all});
}

TEST_CASE("a conv by Winograd's method has the epilogue of any other", "[bits][trades]") {
  const Tensor x = noise({2, 24, 9, 14});
  const Tensor weight = constant(noise({24, 24, 3, 3}, 1));
  const Tensor bias = noise({24}, 2);
  const Tensor var = run("exp", {bias});
  const Tensor sums = traded(kWinograd, conv_by(weight), x);
  for (const char* activation : {"relu", "gelu"}) {
    const auto finish = [&](const Ops& ops, const Tensor& y, const Tensor& residual) {
      const Tensor normalised = ops("batch_norm", {y, var, bias, bias, var});
      // With a pool at the end, the conv's result is channels-last.
      return ops("max_pool", {ops(activation, {ops("add", {normalised, residual})})},
                 {int_attr("kernel", 1)});
    };
    const Function block = [&](const Ops& ops, const Tensor& in) {
      return finish(ops, ops("conv", {in, weight, bias}, {int_attr("padding", 1)}), in);
    };
    const Tensor expected = finish(Ops(), run("add", {sums, bias.reshape({24, 1, 1})}), x);
    check_same_bits({traded(kWinograd, block, x), traded(kWinograd, block, channels_last(x))},
                    {expected, expected});
  }
}

TEST_CASE("the filters of Winograd's method take their memory once, and can be restored", "[bits][trades]") {
  const Tensor plain = noise({128, 40, 3, 3});
  const Tensor weight = constant(plain);
  traded(kWinograd, conv_by(weight), noise({1, 40, 8, 8}));
  CHECK(tops_tensor_derived_bytes(weight.get()) == weight.count() * 4);
  check_same_bits({run("cast", {weight})}, {plain});
}

TEST_CASE("Winograd's method leaves other convs, and results that are not finite, to the direct kernel",
          "[bits][trades]") {
  const auto check_exact = [](const Function& function, const Tensor& x) {
    check_same_bits({traded(kWinograd, function, x)}, {function(Ops(), x)});
  };
  const Tensor x = noise({2, 32, 16, 16});
  const Tensor weight = noise({32, 32, 3, 3}, 1);
  const Function conv = conv_by(constant(weight));
  check_same_bits({traded(TOPS_TRADE_FOLD_BATCH_NORM, conv, x)}, {conv(Ops(), x)});
  check_exact(conv, noise({9, 32, 5, 5}));
  check_exact(conv, noise({0, 32, 16, 16}));
  check_exact(conv_by(weight.slice(1, 0, 15)), x.slice(1, 0, 15));
  check_exact(conv_by(weight.slice(3, 0, 2)), x);
  check_exact([&](const Ops& ops, const Tensor& in) { return ops("conv_transpose", {in, weight}); }, x);
  for (const char* name : {"stride", "dilation", "groups"}) {
    const Tensor filters = weight.slice(1, 0, name == std::string("groups") ? 16 : 32);
    check_exact(
        [&](const Ops& ops, const Tensor& in) {
          return ops("conv", {in, filters}, {int_attr(name, 2)});
        },
        x);
  }

  const auto with_one = [](const Tensor& y, float value) {
    Floats all = values(y);
    all[all.size() / 3] = value;
    return Tensor::of(y.shape(), all);
  };
  // A relu must not hide an infinity.
  const Function clamped = [&](const Ops& ops, const Tensor& in) { return ops("relu", {conv(ops, in)}); };
  for (const float value : {-std::numeric_limits<float>::infinity(), std::nanf(""), 3e38F}) {
    CAPTURE(value);
    check_exact(clamped, with_one(x, value));
    check_exact(conv_by(constant(with_one(weight, value))), x);
  }
}

TEST_CASE("a folded batch_norm keeps to its bound", "[bits][trades]") {
  constexpr int64_t kOutputs = 37;
  constexpr int64_t kPixels = 35;
  constexpr double kEps = 1e-3;
  const Tensor x = noise({1, 5, 5, 7});
  const Tensor filters = constant(noise({kOutputs, 5, 3, 3}, 1));
  const Floats sums = values(conv_by(filters)(Ops(), x));
  for (const bool is_scaled : {false, true}) {
    uint64_t seed = 1;
    const auto vector = [&] {
      const Tensor y = noise({kOutputs}, ++seed);
      return is_scaled ? run("multiply", {y, scales({kOutputs}, ++seed)}) : y;
    };
    const Tensors given = {vector(), vector(), vector(), vector(), run("abs", {vector()})};
    const Function layer = [&](const Ops& ops, const Tensor& in) {
      const Tensor y = ops("conv", {in, filters, given[0]}, {int_attr("padding", 1)});
      return ops("batch_norm", {y, given[1], given[2], given[3], given[4]}, {float_attr("eps", kEps)});
    };
    const Tensor folded = traded(TOPS_TRADE_FOLD_BATCH_NORM, layer, x, 1);
    CHECK(bits_of(folded) != bits_of(layer(Ops(), x)));
    const Tensor batch = traded(TOPS_TRADE_FOLD_BATCH_NORM, layer, x.broadcast({40, 5, 5, 7}), 7);
    check_same_bits({batch.slice(0, 21, 22)}, {folded});

    const Floats found = values(folded);
    for (int64_t output = 0; output < kOutputs; ++output) {
      const auto at = [&](int n) -> Real { return given[n].data<float>()[output]; };
      const Real bias = at(0);
      const Real shift = at(2);
      const Real mean = at(3);
      const Real factor = at(1) / std::sqrt(at(4) + kEps);
      Real worst = 0;
      for (int64_t n = output * kPixels; n < (output + 1) * kPixels; ++n) {
        const Real exact = (sums[n] + bias - mean) * factor + shift;
        const Real scale =
            (std::abs(sums[n]) + std::abs(bias) + std::abs(mean)) * std::abs(factor) + std::abs(shift);
        const Real error = std::abs(found[n] - exact) / (kRounding * scale);
        worst = std::isnan(worst) || error < worst ? worst : error;
      }
      CAPTURE(is_scaled, output);
      CHECK(worst < 9);
    }
  }
}

}  // namespace tops::test
