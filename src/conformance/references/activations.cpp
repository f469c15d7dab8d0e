// Activations, from their definitions.
#include <algorithm>
#include <numbers>

#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

constexpr Real kSeluScale = 1.0507009873554804934193349852946L;
constexpr Real kSeluAlpha = 1.6732632423543772848170429916717L;
constexpr Real kRootTwo = std::numbers::sqrt2_v<Real>;
constexpr Real kPeak = std::numbers::inv_sqrtpi_v<Real> / kRootTwo;

Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
Real softplus(Real x) { return x > 50 ? x : std::log1p(std::exp(x)); }
Real leaky(Real x, Real slope) { return x > 0 ? x : (std::isinf(x) && slope == 0 ? -1 : x) * slope; }
Real elu(Real x, Real alpha) { return x > 0 ? x : alpha * std::expm1(x); }
Real elu_derivative(Real x, Real alpha) { return x > 0 ? 1 : alpha * std::exp(x); }
Real hard_sigmoid(Real x) { return std::clamp<Real>(x + 3, 0, 6) / 6; }

// An activation that is x times a gate, which rises from 0 to 1.
struct Gate {
  Real value;
  Real derivative;
};

// x / sqrt(2) is rounded, and the tail is steep enough to show that.
Gate normal_gate(Real x) {
  const Real root = x / kRootTwo;
  const Real square = x * x;
  const Real density = kPeak * std::exp(-square / 2) * (1 - std::fma(x, x, -square) / 2);
  const Real lost = root == 0 ? 0 : (std::fma(x, x, -square) + std::fma(-2 * root, root, square)) / (2 * x);
  return {std::erfc(-root) / 2 + density * lost, density};
}

Gate tanh_gate(Real x) {
  const Real twice = 4 * kPeak * (x + 0.044715L * x * x * x);
  return {sigmoid(twice), sigmoid(twice) * sigmoid(-twice) * 4 * kPeak * (1 + 3 * 0.044715L * x * x)};
}

Gate sigmoid_gate(Real x) { return {sigmoid(x), sigmoid(x) * sigmoid(-x)}; }
Gate mish_gate(Real x) { return {std::tanh(softplus(x)), sigmoid(x) / std::pow(std::cosh(softplus(x)), 2)}; }

// Further out, a gate is 0 or 1 to any precision.
Real near(At a) { return std::clamp<Real>(a.x, -2000, 2000); }

template <Gate (*Of)(Real)> Formula gated(const char* op, Attrs attrs = {}) {
  Formula formula = smooth_function(
      op, {-8, 5}, [](At a) { return (a.x > 0 ? a.x : near(a)) * Of(near(a)).value; },
      [](At a) {
        const Real x = near(a);
        return Derivatives{Of(x).value + x * Of(x).derivative};
      },
      std::move(attrs));
  formula.derivative_scale = [](At a) {
    const Real x = near(a);
    return Of(x).value + std::abs(x) * Of(x).derivative;
  };
  return formula;
}

Formula swiglu() {
  static const Formula silu = gated<sigmoid_gate>("silu");
  static constexpr auto normal = [](At a, Real size) {
    const tops_dtype type = compute_type(a.typing.result);
    const Real least = ulp(type, 0) / ulp(type, 1);
    return std::abs(size) >= least ? std::abs(size) : a.problem->flushes ? least / ulp(type, 1) : least;
  };
  Formula formula = smooth_function(
      "swiglu", silu.domain, [](At a) { return silu.value(a) * a.y; },
      [](At a) {
        return Derivatives{silu.derivatives(a)[0] * a.y, silu.value(a)};
      });
  formula.value_scale = [](At a) { return normal(a, silu.value(a)) * std::abs(a.y); };
  formula.derivative_scale = [](At a) {
    return normal(a, a.slot == 0 ? normal(a, silu.derivative_scale(a)) * a.y : silu.value(a));
  };
  return formula;
}

Formula leaky_relu(Attrs attrs) {
  return {"leaky_relu",
          maths,
          [](At a) { return leaky(a.x, a.attr("negative_slope", 0.01)); },
          [](At a) { return Derivatives{a.x > 0 ? 1 : a.attr("negative_slope", 0.01)}; },
          nullptr,
          std::move(attrs)};
}

Formula elu_with(Attrs attrs) {
  return smooth_function(
      "elu", {-3, 1}, [](At a) { return elu(a.x, a.attr("alpha", 1)); },
      [](At a) { return Derivatives{elu_derivative(a.x, a.attr("alpha", 1))}; }, std::move(attrs));
}

Formula softplus_with(Attrs attrs) {
  return smooth_function(
      "softplus", {-9, 9}, [](At a) { return softplus(a.x * a.attr("beta", 1)) / a.attr("beta", 1); },
      [](At a) { return Derivatives{sigmoid(a.x * a.attr("beta", 1))}; }, std::move(attrs));
}

}  // namespace

void add_activations(References& references) {
  // clang-format off
  add_formulas(references, {
      {"relu", same_number, [](At a) { return a.x <= 0 ? 0 : a.x; },
       [](At a) { return Derivatives{a.x <= 0 ? 0.0L : 1}; }},
      leaky_relu({}),
      leaky_relu({float_attr("negative_slope", 0)}),
      {"prelu", maths, [](At a) { return leaky(a.x, a.y); },
       [](At a) { return a.x > 0 ? Derivatives{1, 0} : Derivatives{a.y, a.x}; }},
      elu_with({}),
      elu_with({float_attr("alpha", 0.7)}),
      smooth_function("selu", {-3, 1}, [](At a) { return kSeluScale * elu(a.x, kSeluAlpha); },
                      [](At a) { return Derivatives{kSeluScale * elu_derivative(a.x, kSeluAlpha)}; }),
      gated<normal_gate>("gelu"),
      gated<tanh_gate>("gelu", {string_attr("approximate", "tanh")}),
      gated<sigmoid_gate>("silu"),
      swiglu(),
      gated<mish_gate>("mish"),
      smooth_function("sigmoid", {-9, 9}, [](At a) { return sigmoid(a.x); },
                      [](At a) { return Derivatives{a.out * (1 - a.out)}; }),
      smooth_function("log_sigmoid", {-9, 9}, [](At a) { return -softplus(-a.x); },
                      [](At a) { return Derivatives{sigmoid(-a.x)}; }),
      softplus_with({}),
      softplus_with({float_attr("beta", 3)}),
      softplus_with({float_attr("beta", -0.01)}),
      smooth_function("softsign", {-4, 4}, [](At a) { return std::isinf(a.x) ? sign(a.x) : a.x / (1 + std::abs(a.x)); },
                      [](At a) { return Derivatives{std::pow(1 + std::abs(a.x), -2)}; }),
      smooth_function("hard_sigmoid", {-4, 4}, [](At a) { return hard_sigmoid(a.x); },
                      [](At a) { return Derivatives{std::abs(a.x) < 3 ? 1 / 6.0L : 0}; }),
      smooth_function("hard_swish", {-4, 4}, [](At a) { return a.x < -3 ? -0.0L : a.x * hard_sigmoid(a.x); },
                      [](At a) { return Derivatives{a.x <= -3 ? 0 : a.x >= 3 ? 1 : (2 * a.x + 3) / 6}; }),
  });
  // clang-format on
}

}  // namespace tops::conformance
