// For the ops that interpolate: each result is a weighted sum of a list of x's elements.
#pragma once

#include <algorithm>
#include <cmath>

#include "conformance/problem.h"

namespace tops::conformance {

struct WeightedTap {
  int64_t index;
  // A tap of weight 0 is one that rounding may or may not leave out.
  Real weight;
  Real magnitude;  // the weight at which its error is measured

  void add_to(Sum& sum, Real x) const {
    sum.add(weight != 0 ? weight * x : 0, std::isnan(x) ? kInf : magnitude * std::abs(x));
  }
};
using WeightedTaps = std::vector<WeightedTap>;

// The taps along some axes, crossed with those along the next, which has this extent.
inline WeightedTaps crossed(const WeightedTaps& outer, const WeightedTaps& inner, int64_t extent) {
  WeightedTaps both;
  for (const WeightedTap& a : outer) {
    for (const WeightedTap& b : inner)
      both.push_back({a.index * extent + b.index, a.weight * b.weight, a.magnitude * b.magnitude});
  }
  return both;
}

inline Sum weighted_sum(const WeightedTaps& taps, const Reals& x) {
  Sum sum;
  for (const WeightedTap& tap : taps) tap.add_to(sum, x[tap.index]);
  return sum;
}

inline Exact weighted_sums(const std::vector<WeightedTaps>& lists, const Array& x, const Shape& shape) {
  std::vector<Sum> sums(lists.size());
  std::ranges::transform(lists, sums.begin(),
                         [&](const WeightedTaps& taps) { return weighted_sum(taps, x.values); });
  return totals(x.dtype, shape, sums);
}

// x's gradient. The terms of one element are added in order, so in float64 the bound grows past 32 of them.
inline Exact transposed_sums(const std::vector<WeightedTaps>& lists, const Array& x, const Array& grad,
                             bool grows) {
  std::vector<Sum> sums(x.values.size());
  Reals counts(x.values.size());
  for (size_t i = 0; i < lists.size(); ++i) {
    for (const WeightedTap& tap : lists[i]) {
      tap.add_to(sums[tap.index], grad.values[i]);
      ++counts[tap.index];
    }
  }
  Exact exact = totals(x.dtype, x.shape, sums);
  for (size_t i = 0; grows && x.dtype == TOPS_FLOAT64 && i < sums.size(); ++i)
    exact.scales[i] *= std::max<Real>(counts[i] / 32, 1);
  return exact;
}

// Keys's kernel, and its derivative, at a signed distance.
inline Real keys_kernel(Real distance, Real a) {
  const Real d = std::abs(distance);
  if (d >= 2 || d == 1) return 0;
  return d < 1 ? (a + 2) * d * d * d - (a + 3) * d * d + 1 : a * (d * d * d - 5 * d * d + 8 * d - 4);
}
inline Real keys_slope(Real distance, Real a) {
  const Real d = std::abs(distance);
  const Real slope = d < 1 ? 3 * (a + 2) * d * d - 2 * (a + 3) * d : d < 2 ? a * (3 * d * d - 10 * d + 8) : 0;
  return distance < 0 ? -slope : slope;
}

}  // namespace tops::conformance
