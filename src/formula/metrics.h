// The metrics, each as a reduction over pairs of elements. Needs power.h and based_on.h. A slice is the set
// of elements that reduce to one result, and Sums holds its accumulators, of which there are up to three. A
// metric has these members:
//
//   kSums      how many members of Sums it uses
//   start      gives the sums of no elements
//   Like       if it is there, names a metric with the same steps, whose loops this one can share
//   step       adds one pair of elements to the sums
//   merge      combines the sums of two parts of a slice
//   finish     gives the result
//   gradient   gives the derivative by one element of x; the one by y is the same with `swapped` roles
//
// A gradient multiplies by the reciprocal of what is constant along the slice, which a loop then finds only
// once.
//
// A metric takes whatever it does not define from the one that it is TOPS_BASED_ON.
//
// A metric with `kRescales` first runs on the elements as they are. If `in_range` then finds that its sums
// overflowed or lost digits to underflow, a second pass runs `Largest` to find the slice's units, which are
// the numbers to divide x and y by. A third pass runs `Rescaled`, which divides by them. Units of 1 change no
// bit.
#pragma once

namespace tops {
namespace formula {

template <class V> struct Sums { V a, b, c; };

// What is constant along a slice.
template <class V> struct Slice {
  V parameter;    // minkowski's p, or the eps of mismatches
  V length;       // how many elements
  Pair<V> units;  // what x and y were divided by
};

// What a reduction takes as y: a second operand, or one of the things that statistics.h explains.
enum { kOperandAsY, kNoY, kCentreAsY, kIndexAsY };

struct Metric {
  enum { kSums = 1, kRescales = 0, kLargerIsBetter = 0, kGradientReadsSums = 1, kY = kOperandAsY };
  template <class V> static Sums<V> start() { return {V(0), V(0), V(0)}; }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) { return {s.a + t.a, s.b + t.b, s.c + t.c}; }
  template <class V> static V finish(Sums<V> s, Slice<V>) { return s.a; }
  template <class V> static Pair<V> rescale(V x, V y, Pair<V>) { return {x, y}; }
  template <class V> static Sums<V> swapped(Sums<V> s) { return s; }
  template <class V> static Sums<V> summary(Sums<V> s, Slice<V>) { return s; }
};

struct Dot {
  TOPS_BASED_ON(Metric, kLargerIsBetter = 1, kGradientReadsSums = 0);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) { return {fma(x, y, s.a), s.b, s.c}; }
  template <class V> static V gradient(V /*x*/, V y, Sums<V>, Slice<V>) { return y; }
};

// sum + x as an fma, which runs on the multiply units. The metrics that use this already keep the adders
// busy.
template <class V> V add_by_fma(V sum, V x) { return fma(x, V(1), sum); }

struct Manhattan {
  TOPS_BASED_ON(Metric, kGradientReadsSums = 0);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return {add_by_fma(s.a, abs(x - y)), s.b, s.c};
  }
  template <class V> static V gradient(V x, V y, Sums<V>, Slice<V>) { return sign(x - y); }
};

// A sum of powers of |x - y|, rescaled by the largest difference.
struct PowerSum {
  TOPS_BASED_ON(Metric, kRescales = 1);
  template <class V> static auto in_range(Sums<V> s) {
    return s.a >= V::smallest_normal() / V::epsilon() && isfinite(s.a);
  }
  // x - y may overflow where the gradient does not.
  template <class V> static Pair<V> magnitudes(V x, V y) {
    const V size = select(isinf(x - y), maximum(abs(x), abs(y)), x - y);
    return {size, size};
  }
  template <class V> static Pair<V> rescale(V x, V y, Pair<V> units) {
    V d = (x - y) / units.x;
    if (any(isinf(x - y))) d = select(isinf(x - y), x / units.x - y / units.x, d);
    return {d, V(0)};
  }
};

struct SqEuclidean {
  TOPS_BASED_ON(PowerSum, kGradientReadsSums = 0);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    const V d = x - y;
    return {fma(d, d, s.a), s.b, s.c};
  }
  template <class V> static V finish(Sums<V> s, Slice<V> slice) {
    return s.a * slice.units.x * slice.units.x;
  }
  template <class V> static V gradient(V x, V y, Sums<V>, Slice<V>) { return 2 * (x - y); }
};

struct Euclidean {
  TOPS_BASED_ON(SqEuclidean, kGradientReadsSums = 1);
  using Like = SqEuclidean;
  template <class V> static V finish(Sums<V> s, Slice<V> slice) { return sqrt(s.a) * slice.units.x; }
  template <class V> static V gradient(V x, V y, Sums<V> s, Slice<V> slice) {
    return select(s.a == 0, V(0), rescale(x, y, slice.units).x * (1 / sqrt(s.a)));
  }
};

// For finite p. Infinity is Chebyshev.
struct Minkowski {
  TOPS_BASED_ON(PowerSum);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V> slice) {
    return {s.a + power(abs(x - y), slice.parameter), s.b, s.c};
  }
  template <class V> static V finish(Sums<V> s, Slice<V> slice) {
    return root(s.a, slice.parameter) * slice.units.x;
  }
  template <class V> static V gradient(V x, V y, Sums<V> s, Slice<V> slice) {
    const V length = root(s.a, slice.parameter);
    V share = abs(rescale(x, y, slice.units).x) / length;
    V degree = slice.parameter - 1;
    // A share may be out of range where its power is not, so then its square root is raised.
    const auto is_lost = minimum(share, length) < V::smallest_normal() && x != y;
    if (any(is_lost)) {
      share = select(is_lost, sqrt(abs(x - y)) / root(s.a, 2 * slice.parameter) / sqrt(slice.units.x), share);
      degree = select(is_lost, 2 * degree, degree);
    }
    return select(s.a == 0, V(0), sign(x - y) * power(share, degree));
  }
};

// Minkowski for p = Halves / 2, by products and a square root.
template <int Halves> struct MinkowskiHalves {
  TOPS_BASED_ON(Minkowski);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    const V d = abs(x - y);
    V rest = Halves % 2 == 1 ? sqrt(d) : V(d);
    for (int halves = 2 - Halves % 2; halves + 2 < Halves; halves += 2) rest = rest * d;
    return {Halves == 1 ? s.a + rest : fma(rest, d, s.a), s.b, s.c};
  }
};

struct Chebyshev {
  TOPS_BASED_ON(Metric);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return {max_magnitude(s.a, x - y), s.b, s.c};
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    return {max_magnitude(s.a, t.a), s.b, s.c};
  }
};

// Chebyshev with a count of the elements that reach the maximum, which share its gradient.
struct ChebyshevTies {
  TOPS_BASED_ON(Metric, kSums = 2);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return merge(s, Sums<V>{abs(x - y), V(1), s.c});
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    return {max_magnitude(s.a, t.a), select(s.a >= t.a, s.b, V(0)) + select(t.a >= s.a, t.b, V(0)), s.c};
  }
  template <class V> static V gradient(V x, V y, Sums<V> s, Slice<V>) {
    return select(isnan(s.a), s.a, select(abs(x - y) == s.a, sign(x - y) * (1 / s.b), V(0)));
  }
};

// The sums are x.y, x.x and y.y. One root of a product makes a vector's cosine with itself exactly 1.
struct CosineSimilarity {
  TOPS_BASED_ON(Metric, kSums = 3, kRescales = 1, kLargerIsBetter = 1);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return {fma(x, y, s.a), fma(x, x, s.b), fma(y, y, s.c)};
  }
  template <class V> static auto norm_in_range(V squared) {
    return squared * squared >= V::smallest_normal() && isfinite(squared * squared);
  }
  template <class V> static auto in_range(Sums<V> s) { return norm_in_range(s.b) && norm_in_range(s.c); }
  template <class V> static Pair<V> magnitudes(V x, V y) { return {x, y}; }
  template <class V> static Pair<V> rescale(V x, V y, Pair<V> units) { return {x / units.x, y / units.y}; }
  template <class V> static Sums<V> swapped(Sums<V> s) { return {s.a, s.c, s.b}; }
  template <class V> static V finish(Sums<V> s, Slice<V>) {
    const V norms = sqrt(s.b * s.c);
    return select(norms == 0, V(0), minimum(maximum(s.a / norms, V(-1)), V(1)));
  }
  template <class V> static V gradient(V x, V y, Sums<V> s, Slice<V> slice) {
    const Pair<V> scaled = rescale(x, y, slice.units);
    const V norms = sqrt(s.b * s.c);
    return select(norms == 0, V(0), fma(-scaled.x, s.a / s.b, scaled.y) * (1 / norms) / slice.units.x);
  }
};

struct CosineDistance {
  TOPS_BASED_ON(CosineSimilarity, kLargerIsBetter = 0);
  using Like = CosineSimilarity;
  template <class V> static V finish(Sums<V> s, Slice<V> slice) {
    return 1 - CosineSimilarity::finish(s, slice);
  }
  template <class V> static V gradient(V x, V y, Sums<V> s, Slice<V> slice) {
    return -CosineSimilarity::gradient(x, y, s, slice);
  }
};

// 1 - sum(min) / sum(max), taken as sum(|x - y|) / sum(max), which does not cancel.
struct Jaccard {
  TOPS_BASED_ON(Metric, kSums = 2, kRescales = 1);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return {add_by_fma(s.a, abs(x - y)), add_by_fma(s.b, max_unordered(x, y)), s.c};
  }
  template <class V> static auto in_range(Sums<V> s) { return isfinite(s.a) && isfinite(s.b); }
  template <class V> static Pair<V> magnitudes(V x, V y) {
    const V larger = max_magnitude(abs(x), y);
    return {larger, larger};
  }
  template <class V> static Pair<V> rescale(V x, V y, Pair<V> units) { return {x / units.x, y / units.x}; }
  template <class V> static V finish(Sums<V> s, Slice<V>) {
    return select(s.a == 0 || s.a == s.b, sign(s.a), s.a / s.b);
  }
  template <class V> static V gradient(V x, V y, Sums<V> s, Slice<V> slice) {
    const V direction = sign(x - y);
    const V share_of_max = (direction + 1) * 0.5f;
    return select(s.a == 0, V(0), (direction - finish(s, slice) * share_of_max) / s.b / slice.units.x);
  }
};

struct Hamming {
  TOPS_BASED_ON(Metric);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return {select(x != y, s.a + 1, s.a), s.b, s.c};
  }
  template <class V> static V finish(Sums<V> s, Slice<V> slice) {
    return select(s.a == 0, s.a, s.a / slice.length);
  }
};

// On 64-bit unsigned lanes.
struct BitHamming {
  TOPS_BASED_ON(Metric);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    return {s.a + popcount(x ^ y), s.b, s.c};
  }
};

struct Mismatches {
  TOPS_BASED_ON(Metric);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V> slice) {
    const V difference = select(x != y, x - y, V(0));  // equal infinities do not differ
    return {select(abs(difference) <= slice.parameter, s.a, s.a + 1), s.b, s.c};
  }
};

// For asking whether sums are out of range only where they are zero.
template <class V> Sums<V> ones_for_zeros(Sums<V> s) {
  return {select(s.a == 0, V(1), s.a), select(s.b == 0, V(1), s.b), select(s.c == 0, V(1), s.c)};
}

// The pass that finds what to divide a slice by.
template <class M> struct Largest {
  TOPS_BASED_ON(Metric, kSums = 2, kY = M::kY);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V>) {
    const Pair<V> magnitudes = M::magnitudes(x, y);
    return merge(s, Sums<V>{magnitudes.x, magnitudes.y, s.c});
  }
  template <class V> static Sums<V> merge(Sums<V> s, Sums<V> t) {
    return {max_magnitude(s.a, t.a), max_magnitude(s.b, t.b), s.c};
  }
  // No scale mends a slice of zeros, or one with an infinity or a NaN.
  template <class V> static V unit(V largest) {
    return select(largest > 0 && isfinite(largest), largest, V(1));
  }
  template <class V> static Pair<V> units(Sums<V> s) { return {unit(s.a), unit(s.b)}; }
};

template <class M> struct Rescaled {
  TOPS_BASED_ON(M);
  template <class V> static Sums<V> step(Sums<V> s, V x, V y, Slice<V> slice) {
    const Pair<V> scaled = M::rescale(x, y, slice.units);
    return M::step(s, scaled.x, scaled.y, slice);
  }
};

// The choices of the `metric` attribute, in one order.
#define TOPS_METRIC_NAMES                                                                              \
  "dot manhattan euclidean sqeuclidean chebyshev minkowski cosine_similarity cosine_distance jaccard " \
  "hamming "                                                                                           \
  "bit_hamming mismatches"

enum class MetricId {
  Dot,
  Manhattan,
  Euclidean,
  SqEuclidean,
  Chebyshev,
  Minkowski,
  CosineSimilarity,
  CosineDistance,
  Jaccard,
  Hamming,
  BitHamming,
  Mismatches
};

// The counting metrics are step functions: their gradients are zeros.
constexpr bool counts(MetricId metric) { return metric >= MetricId::Hamming; }

}  // namespace formula
}  // namespace tops
