// How quantize chooses the scales of the formats from q2_k to q6_k, and of iq4_nl. A lane holds one block.
//
//   1. Each group of weights is rounded to several grids. For each set of codes, least squares gives the best
//      scale and minimum, and the best of these fits is kept.
//   2. A block stores its scales as small multiples of one float16, the unit, and its minima likewise. Of
//      several units, the one whose multiples come nearest to the fits is kept.
//   3. Each group tries the multiples around its fit, with its weights rounded afresh for each.
//
// Nothing here uses fma, so that every target finds the same bytes. block_encoders.h describes E.
#pragma once

namespace tops {
namespace formula {

// Zero where the quotient would not be finite.
template <class V> V inverse_or_zero(V x) { return select(abs(x) >= V::smallest_normal(), 1 / x, V(0)); }

// The one of greater magnitude, or the first.
template <class V> V more_extreme(V first, V second) {
  return select(abs(second) > abs(first), second, first);
}

// A grid is the values that a code can stand for.
template <int Low, int High> struct WholeGrid {
  enum { kLow = Low, kHigh = High };
  // The sum has no bits below 1. Unlike rint, this is fast on every processor.
  template <class V> static V nearest(V x) {
    return (at_most(at_least(x, V(Low)), V(High)) + 12582912.0f) - 12582912.0f;
  }
};

// `Count` entries of iq4_nl's palette, from `First` on.
template <int First, int Count> struct PaletteGrid {
  using Lower = PaletteGrid<First, Count / 2>;
  using Upper = PaletteGrid<First + Count / 2, Count / 2>;
  static float least() { return Lower::least(); }
  static float greatest() { return Upper::greatest(); }
  static float middle() { return 0.5f * (Lower::greatest() + Upper::least()); }
  template <class V> static V nearest(V x) {
    return select(x > middle(), Upper::nearest(x), Lower::nearest(x));
  }
  template <class V> static V index(V x) { return select(x > middle(), Upper::index(x), Lower::index(x)); }
};
template <int First> struct PaletteGrid<First, 1> {
  static float least() {
    const Palette palette = IQ4_NL::palette();
    return float(int((First < 8 ? palette.low : palette.high) >> (8 * (First & 7)) & 255u) - IQ4_NL::kZero);
  }
  static float greatest() { return least(); }
  template <class V> static V nearest(V) { return least(); }
  template <class V> static V index(V) { return First; }
};

// weight = scale * code + minimum, for one set of codes.
template <class V> struct GroupFit {
  V scale;
  V minimum;
  V gain;       // how much of the error it removes
  V curvature;  // the error that a scale adds by being off by 1
  V mean_code;

  GroupFit or_better(GroupFit other) const {
    const auto wins = other.gain > gain;
    return {select(wins, other.scale, scale), select(wins, other.minimum, minimum),
            select(wins, other.gain, gain), select(wins, other.curvature, curvature),
            select(wins, other.mean_code, mean_code)};
  }
};

// The weights that share a scale. All count alike: on SmolLM2, giving the larger ones more say did not bring
// the logits nearer.
template <class V, int Count> struct WeightGroup {
  V x[Count];
  V extreme;

  template <class E> void load(E e, int first) {
    extreme = 0;
    for (int i = 0; i < Count; ++i) {
      x[i] = e.x(first + i);
      extreme = more_extreme(extreme, x[i]);
    }
  }

  template <class Grid> V error(V scale, V minimum) const {
    const V inverse = inverse_or_zero(scale);
    V total = 0;
    for (int i = 0; i < Count; ++i) {
      const V above = x[i] - minimum;
      const V miss = above - scale * Grid::nearest(above * inverse);
      total = total + miss * miss;
    }
    return total;
  }

  // With no minimum, and with the codes that put the extreme weight at `reach`.
  template <class Grid> GroupFit<V> fit_scale(float reach) const {
    const V inverse = reach * inverse_or_zero(extreme);
    V squares = 0;
    V products = 0;
    for (int i = 0; i < Count; ++i) {
      const V code = Grid::nearest(x[i] * inverse);
      squares = squares + code * code;
      products = products + code * x[i];
    }
    const V scale = products * inverse_or_zero(squares);
    return {scale, 0, scale * products, squares, 0};
  }

  // The best of `count` such fits, for reaches from `first` to `last`.
  template <class Grid> GroupFit<V> search_scale(float first, float last, int count) const {
    GroupFit<V> best = fit_scale<Grid>(first);
    for (int n = 1; n < count; ++n)
      best = best.or_better(fit_scale<Grid>(first + (last - first) * float(n) / float(count - 1)));
    return best;
  }

  // With the codes that `step` and `origin` give. The minimum is at most 0, as the formats have it. Sums are
  // taken about the mean, so that they do not cancel.
  template <class Grid> GroupFit<V> fit_line(V step, V origin, V mean) const {
    const V inverse = inverse_or_zero(step);
    V codes = 0;
    V squares = 0;
    V covariance = 0;
    for (int i = 0; i < Count; ++i) {
      const V code = Grid::nearest((x[i] - origin) * inverse);
      codes = codes + code;
      squares = squares + code * code;
      covariance = covariance + code * (x[i] - mean);
    }
    const V mean_code = codes / Count;
    const V variance = squares - codes * mean_code;
    const V slope = covariance * inverse_or_zero(variance);
    const auto is_held = mean > slope * mean_code;
    const V scale = select(is_held, (covariance + codes * mean) * inverse_or_zero(squares), slope);
    const V minimum = select(is_held, V(0), mean - slope * mean_code);
    const V bias = mean - scale * mean_code - minimum;
    return {scale, minimum, scale * (2 * covariance - scale * variance) - Count * bias * bias,
            select(is_held, squares, variance), mean_code};
  }

  // Each end of the weights' range is tried at several distances from the grid's end.
  template <class Grid> GroupFit<V> search_line() const {
    V low = 0;
    V high = x[0];
    V mean = 0;
    for (int i = 0; i < Count; ++i) {
      low = at_most(low, x[i]);
      high = at_least(high, x[i]);
      mean = mean + x[i];
    }
    mean = mean / Count;
    GroupFit<V> best = fit_line<Grid>((high - low) / float(Grid::kHigh), low, mean);
    for (int n = 0; n < 16; ++n) {
      const float below = -0.7f + 0.4f * float(n >> 2);
      const float above = -0.7f + 0.4f * float(n & 3);
      const V step = (high - low) / (float(Grid::kHigh) + below + above);
      best = best.or_better(fit_line<Grid>(step, low + below * step, mean));
    }
    return best.or_better(fit_line<Grid>(best.scale, best.minimum, mean));
  }
};

constexpr float least_float16() { return 5.9604645e-8f; }

// The nearest float16 to x, once `margin` is added to its magnitude. It is finite, and is not 0 unless x is
// far below every float16.
template <class E, class V> V float16_unit(E e, V x, float margin = 0.0f) {
  const V size = e.to_float16(at_most(at_least(abs(x) + margin, V(least_float16())), V(Float16::largest())));
  return select(abs(x) > 1e-15f, copysign(size, x), V(0));
}

// Numbers that will be stored as multiples of one unit, each with the error that it adds by being off by 1.
template <class V, int Count> struct Multiples {
  V value[Count];
  V curvature[Count];

  template <class Grid> V error(V unit) const {
    const V inverse = inverse_or_zero(unit);
    V total = 0;
    for (int n = 0; n < Count; ++n) {
      const V miss = value[n] - unit * Grid::nearest(value[n] * inverse);
      total = total + curvature[n] * miss * miss;
    }
    return total;
  }

  // The extreme number is put at or near the grid's longer end.
  template <class Grid, class E> V best_unit(E e) const {
    const float end = Grid::kLow < 0 ? float(Grid::kLow) : float(Grid::kHigh);
    const float step = float(Grid::kLow < 0 ? int(Grid::kLow) : Grid::kHigh + 1) / 128;
    V extreme = 0;
    for (int n = 0; n < Count; ++n) extreme = more_extreme(extreme, value[n]);
    V best = 0;
    V least = V::highest();
    for (int n = 0; n < 16; ++n) {
      const V exact = extreme / (end - step * float(n - 1));
      // A subnormal float16 has so few digits that all of these might round down, and clip the extreme.
      const V unit = float16_unit(e, exact, n == 15 ? least_float16() / 2 : 0.0f);
      const V total = error<Grid>(unit);
      best = select(total < least, unit, best);
      least = at_most(total, least);
    }
    return best;
  }
};

// A group's scale and minimum, as multiples of the block's units.
template <class V> struct GroupFactors {
  V scale;
  V minimum;
};

// Steps 1 to 3 for a format F of 256 weights. `Scales` is the grid of its scales and minima.
template <class V, class F, class Scales> struct SuperBlock {
  enum { kGroups = F::kElements / F::kGroup };
  using Codes = WholeGrid<-F::kZero, (1 << F::kCodeBits) - 1 - F::kZero>;
  using Group = WeightGroup<V, F::kGroup>;

  GroupFit<V> fits[kGroups];
  V scale_unit;
  V minimum_unit;  // a minimum is minus a multiple of this

  // On a fine grid, it pays to leave a few codes unused if the rest then fall well.
  template <class E> static GroupFit<V> fit_group(E e, int n) {
    Group group;
    group.load(e, n * F::kGroup);
    if (F::kHasMinimum) return group.template search_line<Codes>();
    const bool is_fine = F::kCodeBits > 4;
    const float end = float(Codes::kLow);
    return group.template search_scale<Codes>(end - 0.7f, end + (is_fine ? 5.0f : 1.5f), is_fine ? 24 : 12);
  }

  template <class E> void fit(E e) {
    Multiples<V, kGroups> scales;
    Multiples<V, kGroups> minima;
    for (int n = 0; n < kGroups; ++n) {
      fits[n] = fit_group(e, n);
      scales.value[n] = fits[n].scale;
      scales.curvature[n] = fits[n].curvature;
      minima.curvature[n] = int(F::kGroup);
    }
    scale_unit = scales.template best_unit<Scales>(e);
    minimum_unit = 0;
    if (!F::kHasMinimum) return;
    for (int n = 0; n < kGroups; ++n) minima.value[n] = depth_for(n, nearest_scale(n));
    minimum_unit = minima.template best_unit<Scales>(e);
  }

  V nearest_scale(int n) const { return Scales::nearest(fits[n].scale * inverse_or_zero(scale_unit)); }

  // How far below 0 the minimum is that keeps the group's mean, if its scale is this multiple.
  V depth_for(int n, V multiple) const {
    return at_least((multiple * scale_unit - fits[n].scale) * fits[n].mean_code - fits[n].minimum, V(0));
  }

  template <class E> GroupFactors<V> factors(E e, int n) const {
    Group group;
    group.load(e, n * F::kGroup);
    const V inverse = inverse_or_zero(minimum_unit);
    GroupFactors<V> best = {0, 0};
    V least = V::highest();
    for (int i = -1; i <= 1; ++i) {
      const V scale = Scales::nearest(nearest_scale(n) + i);
      for (int j = -F::kHasMinimum; j <= F::kHasMinimum; ++j) {
        const V minimum = Scales::nearest(depth_for(n, scale) * inverse + j);
        const V total = group.template error<Codes>(scale * scale_unit, -(minimum * minimum_unit));
        best = {select(total < least, scale, best.scale), select(total < least, minimum, best.minimum)};
        least = at_most(total, least);
      }
    }
    return best;
  }
};

// iq4_nl's scale. The palette is not symmetric, so the extreme weight is tried at both of its ends.
template <class E> typename E::V palette_scale(E e) {
  using V = typename E::V;
  using Grid = PaletteGrid<0, 16>;
  WeightGroup<V, IQ4_NL::kElements> group;
  group.load(e, 0);
  const V first = float16_unit(e, group.template search_scale<Grid>(-140, -98, 8).scale);
  const V second = float16_unit(e, group.template search_scale<Grid>(126, 90, 6).scale);
  return select(group.template error<Grid>(second, 0) < group.template error<Grid>(first, 0), second, first);
}

}  // namespace formula
}  // namespace tops
