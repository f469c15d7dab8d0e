// Rotary embedding: a pair (a, b) rotated through an angle.
#pragma once

namespace tops {
namespace formula {

struct Rotation {
  template <class V> static V first(V a, V b, V cos, V sin) { return fma(a, cos, -(b * sin)); }
  template <class V> static V second(V a, V b, V cos, V sin) { return fma(b, cos, a * sin); }

  // The gradients of the cosine and sine tables. That of the pair is (ga, gb) rotated back.
  template <class V> static V cos_gradient(V ga, V gb, V a, V b) { return fma(ga, a, gb * b); }
  template <class V> static V sin_gradient(V ga, V gb, V a, V b) { return fma(gb, a, -(ga * b)); }
};

// An angle as a 64-bit unsigned fraction of a turn. Whole quarter turns come off that exactly.
struct Turn {
  template <class U> static U quarters(U turn) { return (turn + (uint64_t(1) << 61)) >> 62; }
  // At most an eighth of a turn either way, when read as signed.
  template <class U> static U rest(U turn) { return turn - (quarters(turn) << 62); }
  // Radians in one unit of that fraction: pi / 2^63.
  template <class T> static T radians() {
    return T(int64_t(7244019458077122842)) / T(uint64_t(1) << 62) / T(uint64_t(1) << 62);
  }
};

}  // namespace formula
}  // namespace tops
