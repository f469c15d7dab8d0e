// The sum with which a convolution recomputes a result that came out infinite or NaN. Needs statistics.h.
#pragma once

namespace tops {
namespace formula {

// A sum of products in which no step overflows: the large ones are summed apart, at a smaller scale.
template <class V> struct UnboundedDot {
  Sums<V> small;
  Sums<V> large;

  // What each factor of a large product is multiplied by. Such factors stay normal numbers.
  static V scale() { return sqrt(V::smallest_normal()) * V::epsilon(); }

  static UnboundedDot none() { return {RunningTotal::start<V>(), RunningTotal::start<V>()}; }

  UnboundedDot plus(V x, V y) const {
    const V product = x * y;
    const V scaled = select(isfinite(x) && isfinite(y), (x * scale()) * (y * scale()), product);
    const auto is_small = abs(product) < 4 / scale();
    return {RunningTotal::step(small, select(is_small, product, V(0)), y, Slice<V>{}),
            RunningTotal::step(large, select(is_small, V(0), scaled), y, Slice<V>{})};
  }

  UnboundedDot merged(UnboundedDot other) const {
    return {RunningTotal::merge(small, other.small), RunningTotal::merge(large, other.large)};
  }

  V total() const {
    return RunningTotal::finish(large, Slice<V>{}) / scale() / scale() +
           RunningTotal::finish(small, Slice<V>{});
  }
};

}  // namespace formula
}  // namespace tops
