// Where a quantile lies among sorted elements, and its value. Needs basics.h.
#pragma once

namespace tops {
namespace formula {

// It lies `fraction` of the way from the element of rank `lower` to that of rank `upper`.
struct QuantilePlace {
  // In the order of the attribute's choices.
  enum { kLinear, kLower, kHigher, kNearest, kMidpoint };

  int64_t lower;
  int64_t upper;
  Float64 fraction;  // 0 if the ranks are equal, and NaN for a q that is out of range

  static QuantilePlace of(Float64 q, int64_t length, int method) {
    if (!(q >= Float64(0.0f) && q <= Float64(1.0f))) return {0, 0, as_float(uint64_t(0x7ff8) << 48)};
    const Float64 position = q * Float64(length - 1);
    const int64_t below = int64_t(position);
    const Float64 rest = position - Float64(below);
    const Float64 middle = 0.5f;
    if (rest == Float64(0.0f)) return {below, below, Float64(0.0f)};
    if (method == kLinear || method == kMidpoint)
      return {below, below + 1, method == kLinear ? rest : middle};
    const bool is_nearer_above = rest > middle || (rest == middle && below % 2 != 0);
    const int64_t rank = below + (method == kHigher || (method == kNearest && is_nearer_above) ? 1 : 0);
    return {rank, rank, Float64(0.0f)};
  }
};

// Measured from the nearer end, so that it never passes the other. The difference of the ends may overflow. A
// zero has no sign, since a selection does not tell the two apart.
template <class V> V between_ranks(V lower, V upper, V fraction) {
  const V step = upper - lower;
  const V rest = 1 - fraction;
  const V usual = select(fraction < 0.5f, lower + step * fraction, upper - step * rest);
  return select(fraction == 0, lower, select(isfinite(step), usual, lower * rest + upper * fraction)) + 0;
}

}  // namespace formula
}  // namespace tops
