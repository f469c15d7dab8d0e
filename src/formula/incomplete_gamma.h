// The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x), and their derivatives, on
// lanes of float64. Needs gamma.h and normal.h.
//
// The smaller of P and Q is the "tail". It is a sum times D = x^a exp(-x) / gamma(a + 1). There are four
// sums, each for the region in which it needs few terms, so the time is bounded whatever the operands are.
// The regions follow Gil, Segura and Temme (2012). Each sum comes as a Pair with its derivative by a, and has
// stopped growing in a lane that is not `open`, so that no lane depends on another.
#pragma once

namespace tops {
namespace formula {

// The slowest sum, the continued fraction at x = 1, needs about 100 terms.
enum { kMaxGammaTerms = 128 };

// mu - log(1 + mu), where 1 + mu = x / a.
template <class V> V gamma_deviance(V a, V x) {
  const V mu = (x - a) / a;
  const V s = mu / (2 + mu);
  const V z = s * s;
  const V near = s * fma(-z, fma(z, atanh_series(z, Width<64>()), two_thirds<V>()), mu);
  const auto is_far = mu < -0.29f || mu > 0.41f;
  if (!any(is_far)) return near;
  const V ratio = at_least(x / a, V::smallest_normal());
  const V lost = select(ratio > 0.5f, (mu - (ratio - 1)) / ratio, V(0));
  return select(is_far, (mu - shifted_log(ratio, V(0))) - lost, near);
}

// D, as factor * exp(power).
template <class V> struct GammaWeight {
  V power;
  V factor;
  V log_x;
  V log_factorial;  // for a below 4
  V deviance;       // for any other

  // Stirling's formula takes out the terms that would cancel.
  static GammaWeight at(V a, V x) {
    GammaWeight d = {V(0), V(1), shifted_log(x, V(0)), V(0), V(0)};
    if (any(a < 4)) {
      d.log_factorial = select(a < 0.5f, small_log_factorial(a), positive_lgamma(1 + a));
      d.power = fma(a, d.log_x, -x) - d.log_factorial;
    }
    if (any(a >= 4)) {
      d.deviance = gamma_deviance(a, x);
      d.power = select(a < 4, d.power, -fma(a, d.deviance, stirling_correction(a)));
      d.factor = select(a < 4, V(1), normal_peak<V>() / sqrt(a));
    }
    return d;
  }
};

// P = x^a / gamma(a + 1) (1 + a J). This gives J, the sum of (-x)^n / (n! (a + n)) from n = 1, and the
// derivative of a J.
template <class V, class Mask> Pair<V> alternating_gamma_series(V a, V x, V tolerance, Mask open) {
  Pair<V> sum = {V(0), V(0)};
  V power = 1;
  V factorial = 1;
  for (int n = 1; n <= kMaxGammaTerms && any(open); ++n) {
    power = power * -x;
    factorial = factorial * n;
    const V term = select(open, power / (factorial * (a + n)), V(0));
    sum = Pair<V>{sum.x + term, sum.y + term * n / (a + n)};
    open = open && abs(term) > tolerance;
  }
  return sum;
}

// P / D: the sum of x^n / ((a + 1) ... (a + n)) from n = 0.
template <class V, class Mask> Pair<V> gamma_series(V a, V x, V tolerance, Mask open) {
  Pair<V> sum = {V(1), V(0)};
  V term = 1;
  V harmonic = 0;
  for (int n = 1; n <= kMaxGammaTerms && any(open); ++n) {
    const V inverse = 1 / (a + n);
    term = term * (x * inverse);
    harmonic = harmonic + inverse;
    sum = Pair<V>{select(open, sum.x + term, sum.x), select(open, fma(-term, harmonic, sum.y), sum.y)};
    open = open && term > tolerance;
  }
  return sum;
}

// Q / D = a / (b0 + a1 / (b1 + a2 / ...)), Legendre's continued fraction, where bn = x - a + 2 n + 1 and
// an = n (a - n). It adds up the differences of the convergents. Their denominators come from Wallis's
// recurrence, scaled to stay in range.
template <bool WithSlope, class V, class Mask> Pair<V> gamma_fraction(V a, V x, V tolerance, Mask open) {
  const V first = (x - a) + 1;
  const V scale = 1 / (first + 16);
  Pair<V> older = {V(1), V(0)};
  Pair<V> newer = {first * scale, -scale};
  Pair<V> product = {V(1), V(0)};  // of the -an
  Pair<V> sum = {1 / newer.x, scale / (newer.x * newer.x)};
  for (int n = 1; n <= kMaxGammaTerms && any(open); ++n) {
    const Pair<V> an = {(a - n) * scale * (scale * n), scale * (scale * n)};
    const V bn = (first + 2 * n) * scale;
    const Pair<V> next = {fma(bn, newer.x, an.x * older.x),
                          fma(bn, newer.y, fma(an.x, older.y, fma(an.y, older.x, -scale * newer.x)))};
    product = Pair<V>{-an.x * product.x, -fma(an.x, product.y, an.y * product.x)};
    const V inverse = 1 / (next.x * newer.x);
    const V term = product.x * inverse;
    const V slope = fma(-term, fma(next.y, newer.x, next.x * newer.y), product.y) * inverse;
    sum = Pair<V>{select(open, sum.x + term, sum.x), select(open, sum.y + slope, sum.y)};
    open = open && (WithSlope ? abs(term) + abs(slope) : abs(term)) > tolerance;
    older = newer;
    newer = next;
  }
  return {a * scale * sum.x, scale * fma(a, sum.y, sum.x)};
}

// Temme's uniform expansion, for a large a and an x near it: Q = erfc(eta sqrt(a / 2)) / 2 + D S, where
// eta^2 / 2 is the deviance. This gives S, and the derivative of Q by a over D.
template <class V> Pair<V> temme_series(V a, V eta) {
  const V inverse = 1 / a;
  Pair<V> sum = {V(0), V(0)};
  Pair<V> last = sum;  // the coefficients of the two higher powers of eta
  Pair<V> before = sum;
  for (int n = kTemmeTerms - 1; n >= 0; --n) {
    const V gain = inverse * (n + 2);
    const Pair<V> own = {fma(gain, before.x, V(temme_coefficient(n))),
                         gain * fma(-inverse, before.x, before.y)};
    sum = Pair<V>{fma(sum.x, eta, own.x), fma(sum.y, eta, own.y)};
    before = last;
    last = own;
  }
  const V ratio = fma(before.x, inverse, V(1));  // of gamma(a) to Stirling's formula
  const V decay = 0.5f * fma(eta, eta, inverse) + inverse * fma(-inverse, before.x, before.y) / ratio;
  return {sum.x, fma(-0.5f * eta, ratio, V(1)) + fma(-sum.x, decay, sum.y)};
}

template <class V> auto is_outside_gamma(V a, V x) {
  return !(a >= 0 && x >= 0) || (a == x && !is_regular(a));
}

// P or Q; or, `WithSlope`, the derivative of P by a.
template <bool WithSlope> struct GammaRatio {
  bool is_upper;
  bool is_narrow;  // whether the result will be rounded to float32

  template <class V> V operator()(V a, V x) const {
    const auto is_inside = a >= 0 && a < V::highest() && x > 0 && x < V::highest();
    const V value = inside(select(is_inside, a, V(1)), select(is_inside, x, V(0.25f)));
    const V limit = WithSlope ? V(0) : select(x > a, V(is_upper ? 0 : 1), V(is_upper ? 1 : 0));
    return select(is_outside_gamma(a, x), not_a_number<V>(),
                  select(is_inside && (WithSlope ? a >= 0 : a > 0), value, limit));
  }

  template <class V> V inside(V a, V x) const {
    // The alternating series cancels, so it reaches further where there are digits to spare.
    const V edge = is_narrow ? 4 : 1;
    const V tolerance = is_narrow ? 1e-9f : 1e-17f;
    const auto is_small = a < edge && x <= edge;
    const auto is_central = a >= 12 && x > 0.3f * a && x * 0.425f < a;
    const auto is_lower = is_small || x <= a;  // whether the tail is P
    const auto in_series = !is_small && !is_central && is_lower;
    const auto in_fraction = !is_central && !is_lower;
    const GammaWeight<V> d = GammaWeight<V>::at(a, x);
    const V power = select(is_small, fma(a, d.log_x, -d.log_factorial), d.power);

    const Pair<V> small = alternating_gamma_series(a, x, tolerance * (is_narrow ? 0.1f : 1.0f), is_small);
    Pair<V> sum = {fma(a, small.x, V(1)), small.y};
    if (any(in_series)) sum = chosen(in_series, gamma_series(a, x, tolerance, in_series), sum);
    if (any(in_fraction))
      sum = chosen(in_fraction, gamma_fraction<WithSlope>(a, x, tolerance, in_fraction), sum);
    V factor = WithSlope ? fma(sum.x, d.log_x - positive_digamma(1 + a), sum.y) : V(sum.x);
    V normal = 0;
    if (any(is_central)) {
      const Pair<V> temme = temme_series(a, copysign(sqrt(2 * d.deviance), select(is_lower, V(-1), V(1))));
      const V own = WithSlope ? temme.y : temme.x;
      factor = select(is_central, select(is_lower, -own, own), factor);
      if (!WithSlope) normal = select(is_central, 0.5f * erfc(sqrt(a * d.deviance)), V(0));
    }
    const NearOne<V> scale = split_exp(power);
    const V tail = at_least(normal + times(scale, factor * d.factor), WithSlope ? V::lowest() : V(0));
    if (WithSlope) return select(is_lower, tail, -tail);
    if (!is_upper) return select(is_lower, at_most(tail, V(1)), 1 - tail);
    const V upper = select(is_lower, 1 - tail, tail);
    // A small a brings P near to 1.
    return any(is_small) ? select(is_small, -fma(a * small.x, plain(scale), expm1(power)), upper) : V(upper);
  }

  template <class V, class Mask> static Pair<V> chosen(Mask mask, Pair<V> yes, Pair<V> no) {
    return {select(mask, yes.x, no.x), select(mask, yes.y, no.y)};
  }
};

// The derivative of P by x: a D / x.
struct GammaDensity {
  template <class V> V operator()(V a, V x) const {
    const auto is_inside = is_regular(a) && is_regular(x);
    const GammaWeight<V> d = GammaWeight<V>::at(a, x);
    // The division by x is done where it neither leaves the range nor cancels in the exponent.
    const V power = select(a < 0.5f, d.power,
                           select(a < 4, fma(a - 1, d.log_x, -x) - d.log_factorial,
                                  d.power - shifted_log(at_least(x / a, V::smallest_normal()), V(0))));
    const Scaled<V> factor = over(scaled(select(a < 4, a, d.factor)), scaled(select(a < 0.5f, x, V(1))));
    const NearOne<V> scale = split_exp(power);
    const V value = plain(times(Scaled<V>{1 + scale.excess, scale.power}, factor));
    const V limit = select(x == 0 && a <= 1, select(a == 1, V(1), V::highest()), V(0));
    return select(is_outside_gamma(a, x), not_a_number<V>(), select(is_inside, value, limit));
  }
};

}  // namespace formula
}  // namespace tops
