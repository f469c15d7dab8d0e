// Reductions and scans of one operand, in the form that metrics.h describes. Needs exponential.h too.
//
// With no second operand, `kY` says what a step gets as its y:
//
//   kNoY         nothing
//   kCentreAsY   the slice's result under another reduction, `Centre`, such as its mean
//   kIndexAsY    a number that rises with the index of x in the slice
//
// For a gradient, `summary` turns a slice's sums into what `slope` reads, and `slope` gives the derivative by
// one element.
#pragma once

namespace tops {
namespace formula {

struct Statistic {
  TOPS_BASED_ON(Metric, kY = kNoY);
};

struct Total {
  TOPS_BASED_ON(Statistic);
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) { return {s.a + x, s.b, s.c}; }
};

// A compensated sum, which keeps its rounding errors, for long runs of additions.
struct RunningTotal {
  TOPS_BASED_ON(Statistic, kSums = 2);
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) {
    const Wide<V> sum = two_sum(s.a, x);
    return {sum.high, s.b + sum.low, s.c};
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    const Wide<V> sum = plus(Wide<V>{s.a, s.b}, Wide<V>{t.a, t.b});
    return {select(isfinite(sum.high), sum.high, s.a + t.a), select(isfinite(sum.high), sum.low, V(0)), s.c};
  }
  template <class V> static V finish(Sums<V> s, Slice<V>) { return select(isfinite(s.b), s.a + s.b, s.a); }
};

struct Mean {
  TOPS_BASED_ON(Total, kRescales = 1);
  template <class V> static auto in_range(Sums<V> s) { return isfinite(s.a); }
  template <class V> static Pair<V> magnitudes(V x, V /*y*/) { return {x, x}; }
  template <class V> static Pair<V> rescale(V x, V y, Pair<V> units) { return {x / units.x, y}; }
  template <class V> static V finish(Sums<V> s, Slice<V> slice) { return s.a / slice.length * slice.units.x; }
};

template <bool Greatest> struct Extreme {
  TOPS_BASED_ON(Statistic);
  template <class V> static Sums<V> start() { return {Greatest ? V::lowest() : V::highest(), V(0), V(0)}; }
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) {
    return {Greatest ? maximum(s.a, x) : minimum(s.a, x), s.b, s.c};
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) { return step(s, t.a, t.a, Slice<V>{}); }
};

// The extreme and its first index, which is only ever compared and moved. NaN beats every number.
template <bool Greatest> struct FirstExtreme {
  TOPS_BASED_ON(Extreme<Greatest>, kSums = 2, kY = kIndexAsY);
  template <class V> static auto keeps_best(V best, V x) {
    return (Greatest ? x <= best : x >= best) || isnan(best);
  }
  template <class V> static Sums<V> step(Sums<V> s, V x, V index, Slice<V>) {
    return {select(keeps_best(s.a, x), s.a, x), select(keeps_best(s.a, x), s.b, index), s.c};
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    const auto takes = !keeps_best(s.a, t.a) || (keeps_best(t.a, s.a) && t.b < s.b);
    return {select(takes, t.a, s.a), select(takes, t.b, s.b), s.c};
  }
  template <class V> static V finish(Sums<V> s, Slice<V>) { return s.b; }
};

struct IntegerProduct {
  TOPS_BASED_ON(Statistic);
  template <class V> static Sums<V> start() { return {V(1), V(0), V(0)}; }
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) { return {s.a * x, s.b, s.c}; }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) { return {s.a * t.a, s.b, s.c}; }
};

// The fraction and power of the product of all but the zeros, and how many those are. No order of the factors
// can then overflow.
struct Product {
  TOPS_BASED_ON(IntegerProduct, kSums = 3);
  template <class V> static Scaled<V> factor(V x) { return scaled(select(x == 0, copysign(V(1), x), x)); }
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) {
    return merge(s, Sums<V>{factor(x).fraction, factor(x).power, select(x == 0, V(1), V(0))});
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    const V fraction = s.a * t.a;
    const auto carries = abs(fraction) >= 2;
    return {select(carries, fraction * 0.5f, fraction), s.b + t.b + select(carries, V(1), V(0)), s.c + t.c};
  }
  template <class V> static V value(Scaled<V> product, V zeros) {
    return select(zeros > 0, product.fraction * 0, plain(product));
  }
  template <class V> static V finish(Sums<V> s, Slice<V>) { return value(Scaled<V>{s.a, s.b}, s.c); }
  template <class V> static V slope(V x, V /*y*/, Sums<V> s) {
    return value(over(Scaled<V>{s.a, s.b}, factor(x)), select(x == 0, s.c - 1, s.c));
  }
};

// A product as it is, and the least magnitude on the way. Where that is in range, it has the bits of Product.
struct PlainProduct {
  TOPS_BASED_ON(IntegerProduct, kSums = 2);
  template <class V> static Sums<V> start() { return {V(1), V(1), V(0)}; }
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) {
    return {s.a * x, at_most(s.b, abs(s.a * x)), s.c};
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    return step(Sums<V>{s.a, at_most(s.b, t.b), s.c}, t.a, t.a, Slice<V>{});
  }
  template <class V> static auto in_range(Sums<V> s) { return s.b > V::smallest_normal() && isfinite(s.a); }
};

// A distance from zero.
template <class M> struct Norm { TOPS_BASED_ON(M, kY = kNoY); };

struct EuclideanNorm {
  TOPS_BASED_ON(Norm<Euclidean>);
  // The unit's reciprocal may be out of range, but its root is not.
  template <class V> static Sums<V> summary(Sums<V> s, Slice<V> slice) {
    return {select(s.a == 0, V(0), 1 / sqrt(s.a)), V(0), 1 / sqrt(slice.units.x)};
  }
  template <class V> static V slope(V x, V /*y*/, Sums<V> s) { return x * s.c * s.c * s.a; }
};

// The sums are of (x - mean)^2, and of x - mean, which makes up for the rounding of the mean.
struct Variance {
  TOPS_BASED_ON(PowerSum, kSums = 2, kY = kCentreAsY);
  using Centre = Mean;
  template <class V> static Sums<V> step(Sums<V> s, V x, V mean, Slice<V>) {
    const V d = x - mean;
    return {fma(d, d, s.a), s.b + d, s.c};
  }
  // x - mean may overflow where the deviation does not.
  template <class V> static Pair<V> magnitudes(V x, V mean) {
    return {select(isinf(x - mean), maximum(abs(x), abs(mean)), x - mean), V(0)};
  }
  template <class V> static Pair<V> rescale(V x, V mean, Pair<V> units) {
    return {select(isinf(x - mean), x / units.x - mean / units.x, (x - mean) / units.x), V(0)};
  }
  template <class V> static V degrees_of_freedom(Slice<V> slice) {
    return select(slice.length > slice.parameter, slice.length - slice.parameter, not_a_number<V>());
  }
  template <class V> static V in_units(Sums<V> s, Slice<V> slice) {
    return at_least(s.a - s.b * (s.b / slice.length), V(0)) / degrees_of_freedom(slice);
  }
  template <class V> static V finish(Sums<V> s, Slice<V> slice) {
    return in_units(s, slice) * slice.units.x * slice.units.x;
  }
  template <class V> static Sums<V> summary(Sums<V> s, Slice<V> slice) {
    return {2 / degrees_of_freedom(slice), s.b / slice.length * slice.units.x, V(1)};
  }
  template <class V> static V slope(V x, V mean, Sums<V> s) {
    const V d = x - mean - s.b;
    const V part = select(isinf(d), x * 0.5f - mean * 0.5f - s.b * 0.5f, d) * s.c * s.c * s.a;
    return select(isinf(d), part + part, part);
  }
};

struct Deviation {
  TOPS_BASED_ON(Variance);
  using Like = Variance;
  using Centre = Mean;
  template <class V> static V finish(Sums<V> s, Slice<V> slice) {
    return sqrt(Variance::in_units(s, slice)) * slice.units.x;
  }
  // The unit's reciprocal may be out of range, but its root is not.
  template <class V> static Sums<V> summary(Sums<V> s, Slice<V> slice) {
    const V size = sqrt(Variance::in_units(s, slice));
    return {select(size == 0, V(0), 1 / (size * Variance::degrees_of_freedom(slice))),
            Variance::summary(s, slice).b, 1 / sqrt(slice.units.x)};
  }
};

// The sum of exp(x - greatest), and the greatest.
struct LogSumExp {
  TOPS_BASED_ON(Statistic, kSums = 2, kY = kCentreAsY);
  using Centre = Extreme<true>;
  template <class V> static Sums<V> start() { return {V(0), V::lowest(), V(0)}; }
  template <class V> static Sums<V> step(Sums<V> s, V x, V greatest, Slice<V>) {
    return {s.a + exp(x - greatest), greatest, s.c};
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    return {s.a + t.a, maximum(s.b, t.b), s.c};
  }
  template <class V> static V finish(Sums<V> s, Slice<V>) { return select(isinf(s.b), s.b, log(s.a) + s.b); }
  template <class V> static Sums<V> summary(Sums<V> s, Slice<V>) { return {1 / s.a, s.b, s.c}; }
  template <class V> static V slope(V x, V greatest, Sums<V> s) {
    return select(greatest == V::lowest(), V(0), times(split_exp(two_sum(x, -greatest)), s.a));
  }
};

struct Entropy {
  TOPS_BASED_ON(Statistic, kGradientReadsSums = 0);
  template <class V> static Sums<V> step(Sums<V> s, V x, V /*y*/, Slice<V>) {
    return {s.a - xlogy(x, x), s.b, s.c};
  }
  template <class V> static V slope(V x, V /*y*/, Sums<V>) { return -1 - log(x); }
};

}  // namespace formula
}  // namespace tops

// Those of floats whose gradient is a `slope`.
#define TOPS_STATISTICS(OP) \
  OP(Variance, "var") OP(Deviation, "std") OP(LogSumExp, "logsumexp") OP(Entropy, "entropy")
