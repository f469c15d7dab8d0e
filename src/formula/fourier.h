// The butterflies of the fast Fourier transform. A Pair is a complex number, and all transforms here are
// forward ones: with the parts of its input and its result swapped, a forward transform is an inverse one.
#pragma once

namespace tops {
namespace formula {

template <class V, int Radix> struct Points { Pair<V> at[Radix]; };

struct Fourier {
  template <class V> static Pair<V> plus(Pair<V> a, Pair<V> b) { return {a.x + b.x, a.y + b.y}; }
  template <class V> static Pair<V> minus(Pair<V> a, Pair<V> b) { return {a.x - b.x, a.y - b.y}; }
  // a + i b, and a - i b.
  template <class V> static Pair<V> plus_i(Pair<V> a, Pair<V> b) { return {a.x - b.y, a.y + b.x}; }
  template <class V> static Pair<V> minus_i(Pair<V> a, Pair<V> b) { return {a.x + b.y, a.y - b.x}; }
  template <class V> static Pair<V> scaled(Pair<V> a, V factor) { return {a.x * factor, a.y * factor}; }
  template <class V> static Pair<V> swapped(Pair<V> a) { return {a.y, a.x}; }
  template <class V> static Pair<V> times(Pair<V> a, Pair<V> b) {
    return {Rotation::first(a.x, a.y, b.x, b.y), Rotation::second(a.x, a.y, b.x, b.y)};
  }

  // exp(-2 pi i k / n), where 4 k = quarters * n + rest exactly, and the rest is at most about n / 2 in size.
  // The parts of `unit` add up to pi / 2n.
  template <class V> static Pair<V> root(V quarters, V rest, Pair<V> unit) {
    const Pair<V> both = cos_and_sin(fma(rest, unit.x, rest * unit.y), quarters);
    return {both.x, -both.y};
  }

  // `diagonal` is the square root of 1/2, which only the radix 8 reads.
  template <class V> static Points<V, 2> butterfly(Points<V, 2> p, V /*diagonal*/) {
    return {{plus(p.at[0], p.at[1]), minus(p.at[0], p.at[1])}};
  }

  template <class V> static Points<V, 4> butterfly(Points<V, 4> p, V /*diagonal*/) {
    const Pair<V> a = plus(p.at[0], p.at[2]);
    const Pair<V> b = minus(p.at[0], p.at[2]);
    const Pair<V> c = plus(p.at[1], p.at[3]);
    const Pair<V> d = minus(p.at[1], p.at[3]);
    return {{plus(a, c), minus_i(b, d), minus(a, c), plus_i(b, d)}};
  }

  template <class V> static Points<V, 8> butterfly(Points<V, 8> p, V diagonal) {
    const Points<V, 4> even = butterfly(Points<V, 4>{{p.at[0], p.at[2], p.at[4], p.at[6]}}, diagonal);
    const Points<V, 4> odd = butterfly(Points<V, 4>{{p.at[1], p.at[3], p.at[5], p.at[7]}}, diagonal);
    const Pair<V> a = scaled(minus_i(odd.at[1], odd.at[1]), diagonal);
    const Pair<V> b = scaled(minus_i(odd.at[3], odd.at[3]), diagonal);
    return {{plus(even.at[0], odd.at[0]), plus(even.at[1], a), minus_i(even.at[2], odd.at[2]),
             minus_i(even.at[3], b), minus(even.at[0], odd.at[0]), minus(even.at[1], a),
             plus_i(even.at[2], odd.at[2]), plus_i(even.at[3], b)}};
  }
};

}  // namespace formula
}  // namespace tops
