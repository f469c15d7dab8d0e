// The V of src/formula on a GPU: one number in each thread, with bool as its mask.
#pragma once

namespace tops {
namespace gpu {

using namespace formula;

template <bool Condition, class Then, class Else> struct Choose { using Type = Then; };
template <class Then, class Else> struct Choose<false, Then, Else> { using Type = Else; };

template <class T> T least(T a, T b) { return b < a ? b : a; }

// The type in which T's arithmetic wraps.
template <class T> struct Wrapping {
  using Type = typename Choose<sizeof(T) == 8, uint64_t, uint32_t>::Type;
};
template <> struct Wrapping<float> { using Type = float; };
template <> struct Wrapping<Float64> { using Type = Float64; };

template <class T> struct Lane {
  using Kind = typename Limits<T>::Kind;
  using U = typename Wrapping<T>::Type;

  enum { kBits = 8 * sizeof(T) };
  T value;

  Lane() = default;
  template <class Number> Lane(Number x) : value(T(x)) {}  // NOLINT(google-explicit-constructor)

  // A float's bits are its exponent, then digits - 1 of fraction.
  using Bits = typename Choose<sizeof(T) == 8, uint64_t, uint32_t>::Type;
  static Lane smallest_normal() { return as_float(Bits(1) << (Limits<T>::digits() - 1)); }
  static Lane highest(Integer) { return Limits<T>::highest(); }
  static Lane lowest(Integer) { return Limits<T>::lowest(); }
  static Lane highest(Real) { return as_float(uint32_t(0x7f800000)); }
  static Lane lowest(Real) { return as_float(uint32_t(0xff800000)); }
  static Lane highest() { return highest(Kind()); }
  static Lane lowest() { return lowest(Kind()); }
  static Lane epsilon() { return T(1) / T(Bits(1) << (Limits<T>::digits() - 1)); }
};

#define TOPS_WRAPPING(op)                                                \
  template <class T> Lane<T> operator op(Lane<T> a, Lane<T> b) {         \
    return typename Lane<T>::U(a.value) op typename Lane<T>::U(b.value); \
  }                                                                      \
  TOPS_WITH_NUMBERS(Lane, op)
#define TOPS_OPERATOR(Result, op)                                                            \
  template <class T> Result operator op(Lane<T> a, Lane<T> b) { return a.value op b.value; } \
  TOPS_WITH_NUMBERS(Lane, op)
TOPS_WRAPPING(+)
TOPS_WRAPPING(-)
TOPS_WRAPPING(*)
TOPS_WRAPPING(&)
TOPS_WRAPPING(|)
TOPS_WRAPPING(^)
TOPS_WRAPPING(<<)
TOPS_OPERATOR(Lane<T>, /)
TOPS_OPERATOR(Lane<T>, >>)
TOPS_OPERATOR(bool, ==)
TOPS_OPERATOR(bool, !=)
TOPS_OPERATOR(bool, <)
TOPS_OPERATOR(bool, <=)
TOPS_OPERATOR(bool, >)
TOPS_OPERATOR(bool, >=)
#undef TOPS_WRAPPING
#undef TOPS_OPERATOR
template <class T> Lane<T> operator-(Lane<T> a) { return -typename Lane<T>::U(a.value); }

template <class T> Lane<T> select(bool condition, Lane<T> a, Lane<T> b) {
  return condition ? a.value : b.value;
}

#define TOPS_ROUNDING(name)                                                          \
  template <class T> Lane<T> name(Lane<T> x, Real) { return native::name(x.value); } \
  template <class T> Lane<T> name(Lane<T> x, Integer) { return x; }                  \
  template <class T> Lane<T> name(Lane<T> x) { return name(x, typename Lane<T>::Kind()); }
TOPS_ROUNDING(floor)
TOPS_ROUNDING(ceil)
TOPS_ROUNDING(trunc)
TOPS_ROUNDING(rint)
#undef TOPS_ROUNDING

template <class T> Lane<T> abs(Lane<T> x, Real) { return native::abs(x.value); }
template <class T> Lane<T> abs(Lane<T> x, Integer) { return select(x < 0, -x, x); }
template <class T> Lane<T> abs(Lane<T> x) { return abs(x, typename Lane<T>::Kind()); }

template <class T> bool isnan(Lane<T> x) { return x != x; }  // NOLINT(misc-redundant-expression)
template <class T> bool isinf(Lane<T> x) { return abs(x) > Limits<T>::highest(); }
template <class T> bool isfinite(Lane<T> x) { return abs(x) <= Limits<T>::highest(); }

template <class T> Lane<T> minimum(Lane<T> a, Lane<T> b, Integer) { return select(a < b, a, b); }
template <class T> Lane<T> maximum(Lane<T> a, Lane<T> b, Integer) { return select(a < b, b, a); }
// Of two equal floats, only zeros differ, in their sign.
template <class T> Lane<T> minimum(Lane<T> a, Lane<T> b, Real) {
  return select(a == b, Lane<T>(as_float(as_bits(a.value) | as_bits(b.value))),
                select(a < b || isnan(a), a, b));
}
template <class T> Lane<T> maximum(Lane<T> a, Lane<T> b, Real) { return -minimum(-a, -b, Real()); }
#ifdef TOPS_HAS_NATIVE_MINIMUM
inline Lane<float> minimum(Lane<float> a, Lane<float> b, Real) { return native::minimum(a.value, b.value); }
inline Lane<float> maximum(Lane<float> a, Lane<float> b, Real) { return native::maximum(a.value, b.value); }
#endif
template <class T> Lane<T> minimum(Lane<T> a, Lane<T> b) { return minimum(a, b, typename Lane<T>::Kind()); }
template <class T> Lane<T> maximum(Lane<T> a, Lane<T> b) { return maximum(a, b, typename Lane<T>::Kind()); }
template <class T> Lane<T> max_magnitude(Lane<T> magnitude, Lane<T> x) { return maximum(magnitude, abs(x)); }
template <class T> Lane<T> max_unordered(Lane<T> a, Lane<T> b) { return native::fmax(a.value, b.value); }

template <class T> Lane<T> sqrt(Lane<T> x) { return native::sqrt(x.value); }
template <class T> Lane<T> at_least(Lane<T> x, Lane<T> bound) { return select(x < bound, bound, x); }
template <class T> Lane<T> at_most(Lane<T> x, Lane<T> bound) { return select(x > bound, bound, x); }
template <class T> Lane<T> copysign(Lane<T> x, Lane<T> sign) { return native::copysign(x.value, sign.value); }
template <class T> Lane<T> fma(Lane<T> a, Lane<T> b, Lane<T> c, Real) {
  return native::fma(a.value, b.value, c.value);
}
template <class T> Lane<T> fma(Lane<T> a, Lane<T> b, Lane<T> c, Integer) { return a * b + c; }
template <class T> Lane<T> fma(Lane<T> a, Lane<T> b, Lane<T> c) {
  return fma(a, b, c, typename Lane<T>::Kind());
}

template <class T> Lane<T> exact_fma(Lane<T> a, Lane<T> b, Lane<T> c) { return fma(a, b, c); }

template <class Function, class T> TOPS_OUTLINE Lane<T> each_lane(Function function, Lane<T> x) {
  return function(x.value);
}

template <class Function, class T> TOPS_OUTLINE Lane<T> in_float64(Function function, Lane<T> x, Lane<T> y) {
  return function(Lane<Float64>(x.value), Lane<Float64>(y.value)).value;
}

// Beside the shift the last place is 1, so the low bits of the sum are the biased exponent.
template <class T> Lane<T> two_to(Lane<T> n) {
  const T shift = T(uint64_t(1) << (Limits<T>::digits() - 1)) + T(sizeof(T) == 4 ? 127 : 1023);
  return as_float(as_bits(n.value + shift) << (Limits<T>::digits() - 1));
}

template <class T> Lane<T> exponent(Lane<T> x) { return native::ilogb(x.value); }
template <class T> Lane<T> scale2(Lane<T> x, Lane<T> n) {
  const T bounded = native::fmin(native::fmax(n.value, T(-4096)), T(4096));
  return native::ldexp(x.value, int32_t(bounded));
}
template <class T> Lane<T> mantissa(Lane<T> x) { return scale2(x, -exponent(x)); }

inline Lane<uint64_t> popcount(Lane<uint64_t> x) { return native::popcount(x.value); }

}  // namespace gpu
}  // namespace tops
