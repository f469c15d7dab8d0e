// The one or three passes over a pair of slices that formula/metrics.h describes.
//
// A source has fold<M, IsUsual>(slice), which gives M's sums. Only the usual pass is worth unrolling.
#pragma once

namespace tops {
namespace gpu {

template <class V> struct Reduced {
  Sums<V> sums;
  Pair<V> units;
};

template <class V> Sums<V> no_sums() { return {V(0), V(0), V(0)}; }
template <class V> Reduced<V> unscaled(Sums<V> sums) { return {sums, {V(1), V(1)}}; }

template <class M, class V> Reduced<V> swapped(Reduced<V> pair) {
  return {M::swapped(pair.sums), {pair.units.y, pair.units.x}};
}

// The derivative by x (0) or by y (1), given the sums of x against y.
template <class M, class V> TOPS_INLINE V gradient_by(int side, V x, V y, Reduced<V> pair, V parameter) {
  if (side == 0) return M::gradient(x, y, pair.sums, Slice<V>{parameter, V(0), pair.units});
  return M::gradient(y, x, swapped<M>(pair).sums, Slice<V>{parameter, V(0), swapped<M>(pair).units});
}

template <class M, bool Rescales = M::kRescales> struct Passes {
  enum { kLast = kFirstPass };
  template <class V> static bool in_range(Sums<V>, bool /*trusts_zeros*/) { return true; }
  template <class V> static bool wants(Reduced<V>, int /*pass*/) { return true; }
  template <class V> static Reduced<V> take(Reduced<V>, Sums<V> sums, int /*pass*/) { return unscaled(sums); }
  template <class Source, class V>
  static TOPS_INLINE Sums<V> fold(TOPS_THREAD const Source& source, Slice<V> slice, int /*pass*/) {
    return source.template fold<M, true>(slice);
  }
};

template <class M> struct Passes<M, true> {
  enum { kLast = kRescaledPass };
  template <class V> static bool in_range(Sums<V> sums, bool trusts_zeros) {
    return M::in_range(sums) || (trusts_zeros && M::in_range(ones_for_zeros(sums)));
  }
  template <class V> static bool wants(Reduced<V> so_far, int pass) {
    if (pass == kRescaledPass) return so_far.units.x != 1 || so_far.units.y != 1;
    return pass == kFirstPass || !M::in_range(so_far.sums);
  }
  template <class V> static Reduced<V> take(Reduced<V> so_far, Sums<V> sums, int pass) {
    if (pass == kLargestPass) return {so_far.sums, Largest<M>::units(sums)};
    return {sums, so_far.units};
  }
  template <class Source, class V>
  static TOPS_INLINE Sums<V> fold(TOPS_THREAD const Source& source, Slice<V> slice, int pass) {
    if (pass == kFirstPass) return source.template fold<M, true>(slice);
    if (pass == kLargestPass) return source.template fold<Largest<M>, false>(slice);
    return source.template fold<Rescaled<M>, false>(slice);
  }
};

}  // namespace gpu
}  // namespace tops
