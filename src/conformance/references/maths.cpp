// The elementary functions, from the C library's long double ones.
#include <algorithm>
#include <numbers>

#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"

namespace tops::conformance {
namespace {

using std::numbers::inv_sqrtpi_v;
using std::numbers::ln10_v;
using std::numbers::ln2_v;

Real bell(Real x) { return 2 * inv_sqrtpi_v<Real> * std::exp(-x * x); }

// The C library lets a signalling NaN through, and is wrong about an infinity to the power -2^63.
Real power(Real x, Real y) {
  if (x == 1 || y == 0) return 1;
  return std::pow(x, std::isinf(x) && y == -0x1p63L ? -2 : y);
}

Real integer_power(At a) {
  if (a.y < 0) return std::abs(a.x) == 1 ? power(a.x, a.y) : 0;
  Bits product = 1;
  for (int bit_index = 63; bit_index >= 0; --bit_index) {
    product *= product;
    if (has_bit(twos_complement(a.y), bit_index)) product *= twos_complement(a.x);
  }
  return static_cast<Real>(product);
}

// x^(y - 1). Where y - 1 would round, x is still there to divide by.
Real lower_power(Real x, Real y) {
  if (std::isinf(y)) return power(x, y);
  if (std::isfinite(x) && x != 0) return power(x, y) / x;
  const bool is_odd = std::fmod(y, 2) == 0;
  return power(std::abs(x), y - 1) * (is_odd && std::signbit(x) ? -1 : 1);
}

Derivatives power_derivatives(At a) {
  const Real lower = lower_power(a.x, a.y);
  return {a.y == 0 || lower == 0 ? 0 : a.y * lower,
          a.x == 0 && a.y >= 0 ? 0 : power(a.x, a.y) * std::log(a.x)};
}

Derivatives xlogy_derivatives(At a) {
  if (a.x == 0 && a.y <= 0) return {};
  return {std::log(a.y), a.y < 0 ? kNan : a.x / a.y};
}

Real length(At a) { return std::isinf(a.x) || std::isinf(a.y) ? kInf : std::sqrt(a.x * a.x + a.y * a.y); }

Derivatives over_length(At a, Derivatives tops, int times) {
  const Real divisor = std::pow(std::sqrt(a.x * a.x + a.y * a.y), times);
  return divisor == 0 ? Derivatives{} : Derivatives{tops[0] / divisor, tops[1] / divisor};
}

// The share of exp(x) in the sum.
Real share(Real x, Real y) { return x == y ? 0.5 : 1 / (1 + std::exp(y - x)); }
Real lesser_part(At a) { return std::log1p(a.x == a.y ? 1 : std::exp(-std::abs(a.x - a.y))); }

Formula log_add_exp() {
  Formula formula = smooth_function(
      "logaddexp", {-9, 9}, [](At a) { return std::max(a.x, a.y) + lesser_part(a); },
      [](At a) {
        return Derivatives{share(a.x, a.y), share(a.y, a.x)};
      });
  formula.value_scale = [](At a) { return std::abs(std::max(a.x, a.y)) + lesser_part(a); };
  formula.signed_zeros = false;
  return formula;
}

}  // namespace

void add_maths(References& references) {
  const auto of = [](const char* op, Interval domain, Real (*value)(At), Derivatives (*derivatives)(At)) {
    return smooth_function(op, domain, value, derivatives);
  };
  constexpr Interval kPositive = {0.05L, 4};
  constexpr Interval kUnit = {-0.97L, 0.97L};
  // clang-format off
  add_formulas(references, {
      of("exp", {-3, 3}, [](At a) { return std::exp(a.x); }, [](At a) { return Derivatives{a.out}; }),
      of("expm1", {-2, 2}, [](At a) { return std::expm1(a.x); }, [](At a) { return Derivatives{std::exp(a.x)}; }),
      of("log", kPositive, [](At a) { return std::log(a.x); }, [](At a) { return Derivatives{1 / a.x}; }),
      of("log1p", {-0.9L, 3}, [](At a) { return std::log1p(a.x); }, [](At a) { return Derivatives{1 / (1 + a.x)}; }),
      of("log2", kPositive, [](At a) { return std::log2(a.x); },
         [](At a) { return Derivatives{1 / (a.x * ln2_v<Real>)}; }),
      of("log10", kPositive, [](At a) { return std::log10(a.x); },
         [](At a) { return Derivatives{1 / (a.x * ln10_v<Real>)}; }),
      of("sqrt", kPositive, [](At a) { return std::sqrt(a.x); }, [](At a) { return Derivatives{0.5L / a.out}; }),
      of("rsqrt", kPositive, [](At a) { return 1 / std::sqrt(a.x); },
         [](At a) { return Derivatives{-std::pow(a.out, 3) / 2}; }),
      of("erf", {-3, 6}, [](At a) { return std::erf(a.x); }, [](At a) { return Derivatives{bell(a.x)}; }),
      of("erfc", {-3, 10}, [](At a) { return std::erfc(a.x); }, [](At a) { return Derivatives{-bell(a.x)}; }),
      {.op = "pow", .rule = arithmetic,
       .value = [](At a) { return is_integer(a.typing.result) ? integer_power(a) : power(a.x, a.y); },
       .derivatives = power_derivatives, .domain = {0.3L, 3}},
      of("hypot", {-4, 4}, length, [](At a) { return over_length(a, {a.x, a.y}, 1); }),
      log_add_exp(),
      of("xlogy", kPositive, [](At a) { return a.x == 0 && !std::isnan(a.y) ? 0 : a.x * std::log(a.y); },
         xlogy_derivatives),
      of("sin", {-7, 7}, [](At a) { return std::sin(a.x); }, [](At a) { return Derivatives{std::cos(a.x)}; }),
      of("cos", {-7, 7}, [](At a) { return std::cos(a.x); }, [](At a) { return Derivatives{-std::sin(a.x)}; }),
      of("tan", {-1.4L, 1.4L}, [](At a) { return std::tan(a.x); }, [](At a) { return Derivatives{1 + a.out * a.out}; }),
      of("asin", kUnit, [](At a) { return std::asin(a.x); },
         [](At a) { return Derivatives{1 / std::sqrt((1 - a.x) * (1 + a.x))}; }),
      of("acos", kUnit, [](At a) { return std::acos(a.x); },
         [](At a) { return Derivatives{-1 / std::sqrt((1 - a.x) * (1 + a.x))}; }),
      of("atan", {-3, 3}, [](At a) { return std::atan(a.x); }, [](At a) { return Derivatives{1 / (1 + a.x * a.x)}; }),
      of("atan2", {-4, 4}, [](At a) { return std::atan2(a.x, a.y); },
         [](At a) { return over_length(a, {a.y, -a.x}, 2); }),
      of("sinh", {-3, 3}, [](At a) { return std::sinh(a.x); }, [](At a) { return Derivatives{std::cosh(a.x)}; }),
      of("cosh", {-3, 3}, [](At a) { return std::cosh(a.x); }, [](At a) { return Derivatives{std::sinh(a.x)}; }),
      of("tanh", {-2, 2}, [](At a) { return std::tanh(a.x); },
         [](At a) { return Derivatives{(1 - a.out) * (1 + a.out)}; }),
      of("asinh", {-3, 3}, [](At a) { return std::asinh(a.x); },
         [](At a) { return Derivatives{1 / std::hypot(a.x, 1.0L)}; }),
      of("acosh", {1.02L, 4}, [](At a) { return std::acosh(a.x); },
         [](At a) { return Derivatives{1 / std::sqrt((a.x - 1) * (a.x + 1))}; }),
      of("atanh", kUnit, [](At a) { return std::atanh(a.x); },
         [](At a) { return Derivatives{1 / ((1 - a.x) * (1 + a.x))}; }),
  });
  // clang-format on
}

}  // namespace tops::conformance
