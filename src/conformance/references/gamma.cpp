#include "conformance/references/gamma.h"

#include <numbers>

namespace tops::conformance {
namespace {

constexpr Real kPi = std::numbers::pi_v<Real>;
constexpr Real kNegligible = 0x1p-68L;

// The Bernoulli numbers B2, B4, ..., which are enough for the asymptotic series from kFar on.
constexpr std::array<Real, 9> kBernoulli = {1.0L / 6,   -1.0L / 30,     1.0L / 42,
                                            -1.0L / 30, 5.0L / 66,      -691.0L / 2730,
                                            7.0L / 6,   -3617.0L / 510, 43867.0L / 798};
constexpr int kFar = 20;

// The sum of Bn term(n, x^-n) over the even n.
template <class Term> Real bernoulli_sum(Real x, Term term) {
  Real sum = 0;
  Real power = 1;
  for (size_t i = 0; i < kBernoulli.size(); ++i) {
    power /= x * x;
    sum += kBernoulli[i] * term(static_cast<Real>(2 * i + 2), power);
  }
  return sum;
}

// log(x) - digamma(x), from kFar on.
Real digamma_gap(Real x) {
  return 0.5L / x + bernoulli_sum(x, [](Real n, Real power) { return power / n; });
}

// digamma(x) - digamma(root), with the difference taken inside each term.
Real digamma_near_root(Real x) {
  constexpr Real kRootHigh = 1.4616321449683622457627L;  // a float64
  constexpr Real kRoot = 1.461632144968362341262659542325721328L;
  const Real distance = (x - static_cast<double>(kRootHigh)) - 9.549995429965697715184e-17L;
  const Real stretch = std::log1p(distance / (kRoot + kFar));
  Real sum =
      stretch - 0.5L * std::expm1(-stretch) / (kRoot + kFar) -
      bernoulli_sum(kRoot + kFar, [&](Real n, Real power) { return power / n * std::expm1(-n * stretch); });
  for (int k = kFar - 1; k >= 0; --k) sum += distance / ((x + k) * (kRoot + k));
  return sum;
}

// A number and its derivative by a.
struct Dual {
  Real value;
  Real slope = 0;

  friend Dual operator+(Dual p, Dual q) { return {p.value + q.value, p.slope + q.slope}; }
  friend Dual operator*(Dual p, Dual q) { return {p.value * q.value, p.slope * q.value + p.value * q.slope}; }
  friend Dual operator/(Dual p, Dual q) {
    return {p.value / q.value, (p.slope - p.value / q.value * q.slope) / q.value};
  }
};

// u - log(1 + u)
Real log_excess(Real u) {
  if (std::abs(u) > 0.125L) return u - std::log1p(u);
  Real sum = 0;
  for (int n = 26; n >= 2; --n) sum = 1.0L / n - u * sum;
  return sum * u * u;
}

// x^a exp(-x) / gamma(a + 1), for a from kFar on, given log_excess(x / a - 1).
Real far_weight(Real a, Real excess) {
  const Real stirling = a * bernoulli_sum(a, [](Real n, Real power) { return power / (n * (n - 1)); });
  return std::exp(-a * excess - stirling) / std::sqrt(2 * kPi * a);
}

// The same for any a.
Dual weight(Real a, Real x) {
  if (a < kFar) {
    const Real value = std::exp(a * std::log(x) - x) / std::tgamma(a + 1);
    return {value, value * (std::log(x) - digamma(a + 1))};
  }
  const Real value = far_weight(a, x < a / 2 ? x / a - 1 - std::log(x / a) : log_excess((x - a) / a));
  return {value, value * (std::log(x / a) + digamma_gap(a) - 1 / a)};
}

Dual lower_by_series(Real a, Real x) {
  Dual sum = {1};
  Dual term = {1};
  for (int n = 1; term.value > kNegligible; ++n) {
    term = term * Dual{x} / Dual{a + n, 1};
    sum = sum + term;
  }
  return weight(a, x) * sum;
}

// Legendre's continued fraction from a generous depth upwards, for x >= max(a, 1).
Dual upper_by_fraction(Real a, Real x) {
  const int depth = 20 + static_cast<int>(180 / x + 6 * std::sqrt(a));
  Dual rest = {x - a + 2 * depth + 1, -1};
  for (int n = depth; n >= 1; --n) rest = Dual{x - a + 2 * n - 1, -1} + Dual{n * (a - n), Real(n)} / rest;
  return Dual{a, 1} * weight(a, x) / rest;
}

// For a and x below 1: the integral from 1 on, and that from x to 1 with exp(-t) expanded.
Real upper_in_two_parts(Real a, Real x) {
  Real sum = -std::expm1(a * std::log(x));
  Real factor = a;
  Real power = std::pow(x, a);
  for (int n = 1; n < 24; ++n) {
    factor /= -n;
    power *= x;
    sum += factor * (1 - power) / (a + n);
  }
  return upper_by_fraction(a, 1).value + sum / std::tgamma(a + 1);
}

// For a large a: the integral from x away from the peak, over u = t / a - 1, by the trapezoidal rule after a
// double exponential substitution.
Dual tail_by_quadrature(Real a, Real x) {
  constexpr Real kStep = 1.0L / 24;
  const Real start = (x - a) / a;
  const Real width = (x > a ? 1 : -1) / (std::sqrt(a) + std::abs(x - a) * a / x);
  const Real drift = digamma_gap(a);
  Sum value;
  Sum slope;
  for (int n = -4 * 24; n <= 5 * 24; ++n) {
    const Real shrink = std::exp(-n * kStep);
    const Real distance = width * std::exp(n * kStep - shrink);
    const Real u = start + distance;
    if (u <= -1) break;
    const Real mass = far_weight(a, log_excess(u)) * a / (1 + u) * std::abs(distance) * (1 + shrink) * kStep;
    value.add(mass);
    slope.add(mass * (std::log1p(u) + drift));
  }
  return {value.value(), slope.value()};
}

}  // namespace

Real digamma(Real x) {
  if (x == 0) return std::copysign(kInf, -x);
  if (x < 0) return x == std::rint(x) ? kNan : digamma(1 - x) - kPi / std::tan(kPi * (x - std::rint(x)));
  if (x > 1 && x < 2) return digamma_near_root(x);
  if (!(x < kFar)) return std::log(x) - digamma_gap(x);
  Sum sum;
  for (int k = 0; k < kFar; ++k) sum.add(-1 / (x + k));
  return sum.value() + digamma(x + kFar);
}

Real trigamma(Real x) {
  if (x < 0) return std::pow(kPi / std::sin(kPi * (x - std::rint(x))), 2) - trigamma(1 - x);
  if (!(x < kFar)) return (1 + 0.5L / x + bernoulli_sum(x, [](Real, Real power) { return power; })) / x;
  Real sum = trigamma(x + kFar);
  for (int k = kFar - 1; k >= 0; --k) sum += 1 / ((x + k) * (x + k));
  return sum;
}

GammaRatios gamma_ratios(Real a, Real x) {
  constexpr Real kLarge = 500;
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || std::isinf(a)))) return {kNan, kNan, kNan, kNan};
  if (x == 0) return {0, 1, 0, a < 1 ? kInf : a == 1 ? 1 : 0};
  const Real size = std::isinf(a) || std::isinf(x) ? 0 : weight(a, x).value;
  if (size == 0) return {x > a ? 1.0L : 0, x > a ? 0 : 1.0L, 0, 0};
  const Real density = size * a / x;
  if (x > a && x >= 1) {
    const Dual upper = a > kLarge ? tail_by_quadrature(a, x) : upper_by_fraction(a, x);
    return {1 - upper.value, upper.value, -upper.slope, density};
  }
  const Dual lower = a > kLarge && x > a / 2 ? tail_by_quadrature(a, x) : lower_by_series(a, x);
  return {lower.value, a < 1 ? upper_in_two_parts(a, x) : 1 - lower.value, lower.slope, density};
}

}  // namespace tops::conformance
