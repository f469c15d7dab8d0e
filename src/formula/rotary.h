// Rotary embedding: a pair (a, b) turned through an angle.
#pragma once

namespace tops {
namespace formula {

struct Rotation {
  template <class V> static V first(V a, V b, V cos, V sin) { return fma(a, cos, -(b * sin)); }
  template <class V> static V second(V a, V b, V cos, V sin) { return fma(b, cos, a * sin); }

  // The pair's gradient is (ga, gb) turned back. These are the tables'.
  template <class V> static V cos_gradient(V ga, V gb, V a, V b) { return fma(ga, a, gb * b); }
  template <class V> static V sin_gradient(V ga, V gb, V a, V b) { return fma(gb, a, -(ga * b)); }
};

}  // namespace formula
}  // namespace tops
