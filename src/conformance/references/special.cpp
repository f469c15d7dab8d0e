// The special functions, and nextafter.
#include <numbers>

#include "conformance/references/elementwise.h"
#include "conformance/references/families.h"
#include "conformance/references/gamma.h"

namespace tops::conformance {
namespace {

constexpr Real kPi = std::numbers::pi_v<Real>;
constexpr Real kHalfRootPi = 0.5L / std::numbers::inv_sqrtpi_v<Real>;

Real log_gamma(Real x) { return std::lgamma(x); }  // NOLINT(concurrency-mt-unsafe): nothing reads signgam
Real distance_to_whole(Real x) { return std::abs(x - std::rint(x)); }

Real log_gamma_scale(At a) {
  return a.x < 0 ? std::abs(log_gamma(1 - a.x)) - std::log(std::sin(kPi * distance_to_whole(a.x)) / kPi) : 0;
}

Real digamma_scale(At a) {
  return a.x < 0 ? std::abs(digamma(1 - a.x)) + 1 / distance_to_whole(a.x) : std::abs(digamma(a.x));
}

// By Newton's method, on the logarithm of erfc where erf is flat.
Real erf_inverse(Real x) {
  const Real size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * kInf : kNan;
  Real y = size < 0.5L ? size * kHalfRootPi : std::sqrt(-std::log(1 - size));
  for (int n = 0; n < 8; ++n) {
    const Real gap = size < 0.5L ? size - std::erf(y) : std::erfc(y) * std::log(std::erfc(y) / (1 - size));
    const Real step = gap * kHalfRootPi * std::exp(y * y);
    y += step;
    if (std::abs(step) <= y * 0x1p-36L) break;
  }
  return std::copysign(y, x);
}

// The value, the derivatives and their scales are asked for one after another.
const GammaRatios& ratios_at(At a) {
  thread_local std::array<Real, 2> operands = {kNan, kNan};
  thread_local GammaRatios last;
  if (operands != std::array{a.x, a.y}) last = gamma_ratios(a.x, a.y);
  operands = {a.x, a.y};
  return last;
}

Real ratio_scale(At a, Real y) {
  const bool is_wide = a.typing.result == TOPS_FLOAT64 && y != 0;
  return std::abs(y) * (is_wide ? 4 * (1 + std::abs(std::log(std::abs(y)))) : 1);
}

// The regions of the methods meet near x = a, which independent operands seldom reach.
void add_diagonal_problems(Plan& plan, const Attrs& /*attrs*/) {
  const auto make = [](tops_dtype type, int64_t size) {
    return [=](Random& random) {
      Reals shapes;
      Reals ends;
      for (int64_t n = 0; n < size; ++n) {
        const Real a = std::exp(n % 16 == 0 ? 25 + 20 * random.symmetric() : 2 + 4 * random.symmetric());
        shapes.push_back(a);
        ends.push_back(a * std::exp(random.symmetric() * (n % 2 == 0 ? 8 / std::sqrt(a + 16) : 2)));
      }
      return Problem{.inputs = {from_values(type, {size}, shapes), from_values(type, {size}, ends)}};
    };
  };
  for (const tops_dtype type : {TOPS_FLOAT32, TOPS_FLOAT64}) {
    plan.always(make(type, 400));
    plan.add_big(make(type, 10000));
  }
}

template <bool Upper> Formula gamma_ratio(const char* op) {
  static constexpr Real kSign = Upper ? -1 : 1;
  static constexpr auto kValue = [](At a) { return Upper ? ratios_at(a).upper : ratios_at(a).lower; };
  Formula formula = smooth_function(op, {0.05L, 16}, kValue, [](At a) {
    return Derivatives{kSign * ratios_at(a).by_a, kSign * ratios_at(a).by_x};
  });
  formula.signed_zeros = false;
  formula.add_more_problems = add_diagonal_problems;
  formula.value_scale = [](At a) { return ratio_scale(a, kValue(a)); };
  formula.derivative_scale = [](At a) {
    return ratio_scale(a, a.slot == 0 ? ratios_at(a).by_a : ratios_at(a).by_x);
  };
  return formula;
}

Typing in_result_type(const Problem& problem) {
  const tops_dtype result = maths(problem).result;
  return {result, {result, result}};
}

// Below a power of two the floats are twice as close.
Real next_after(At a) {
  const tops_dtype type = a.typing.result;
  const Real x = a.x;
  const Real y = a.y;
  if (std::isnan(x) || std::isnan(y)) return kNan;
  if (x == y) return y;
  if (x == 0) return std::copysign(ulp(type, 0), y);
  if (std::isinf(x)) return std::copysign(highest(type), x);
  const Real size = std::abs(x);
  return std::copysign((y > x) == (x > 0) ? size + ulp(type, size) : size - ulp(type, size - ulp(type, size)),
                       x);
}

}  // namespace

void add_special(References& references) {
  Formula logarithm = smooth_function(
      "lgamma", {-3, 9}, [](At a) { return log_gamma(a.x); }, [](At a) { return Derivatives{digamma(a.x)}; });
  logarithm.value_scale = log_gamma_scale;
  logarithm.derivative_scale = digamma_scale;
  Formula slope = smooth_function(
      "digamma", {-3, 9}, [](At a) { return digamma(a.x); }, [](At a) { return Derivatives{trigamma(a.x)}; });
  slope.value_scale = digamma_scale;
  add_formulas(references, {logarithm,
                            slope,
                            gamma_ratio<false>("igamma"),
                            gamma_ratio<true>("igammac"),
                            smooth_function(
                                "erfinv", {-0.999L, 0.999L}, [](At a) { return erf_inverse(a.x); },
                                [](At a) { return Derivatives{kHalfRootPi * std::exp(a.out * a.out)}; }),
                            {"nextafter", in_result_type, next_after, [](At) {
                               return Derivatives{1, 0};
                             }}});
}

}  // namespace tops::conformance
