// IEEE binary64 in integer arithmetic, since Metal has no such type.
//
// float64 tensors are declined, but other problems compute in it: comparing int32 with float32 by their true
// values, or the angles of rope. + - * / sqrt and conversions round correctly, to nearest even.
#pragma once

namespace tops {
namespace formula {

namespace soft {

// A finite magnitude is digits * 2^exponent.
struct Parts {
  uint64_t digits;
  int32_t exponent;
};

inline uint64_t power_of_two(int32_t n) { return uint64_t(1) << n; }

// Whatever is shifted out sets the last bit, so that it still counts in rounding.
inline uint64_t shift_down(uint64_t digits, int32_t count) {
  if (count >= 64) return digits != 0 ? 1 : 0;
  return digits >> count | ((digits & (power_of_two(count) - 1)) != 0 ? 1 : 0);
}

// With the leading one at bit `top`. The digits must not be zero, and must not reach above that bit.
inline Parts aligned(Parts x, int32_t top) {
  const int32_t count = gpu::native::leading_zeros(x.digits) - (63 - top);
  return {x.digits << count, x.exponent - count};
}

// The format with so many bits of fraction and of exponent, without its sign.
template <int Fraction, int Exponent> struct Binary {
  enum {
    kMinExponent = 2 - (1 << (Exponent - 1)) - Fraction
  };  // the exponent of the last place of a subnormal

  static uint64_t infinity() { return (power_of_two(Exponent) - 1) << Fraction; }

  static Parts split(uint64_t bits) {
    const int32_t field = int32_t(bits >> Fraction);
    if (field == 0) return {bits, kMinExponent};
    return {bits - (uint64_t(field - 1) << Fraction), kMinExponent + field - 1};
  }

  // A carry out of the fraction raises the exponent, as far as infinity.
  static uint64_t join(Parts x) {
    if (x.digits == 0) return 0;
    const Parts full = aligned(x, 63);
    const int32_t field = full.exponent + 63 - Fraction - kMinExponent;
    if (field >= (1 << Exponent) - 2) return infinity();
    const uint64_t quarters = shift_down(full.digits, 61 - Fraction - (field < 0 ? field : 0));
    return (uint64_t(field < 0 ? 0 : field) << Fraction) + ((quarters + 1 + (quarters >> 2 & 1)) >> 2);
  }
};

using Single = Binary<23, 8>;
using Double = Binary<52, 11>;

}  // namespace soft

struct Float64 {
  uint64_t bits;

  // NOLINTBEGIN(google-explicit-constructor)
  Float64() = default;
  Float64(uint64_t x) : bits(soft::Double::join({x, 0})) {}
  Float64(int64_t x) : bits(of(x < 0, {x < 0 ? 0 - uint64_t(x) : uint64_t(x), 0}).bits) {}
  Float64(uint32_t x) : Float64(uint64_t(x)) {}
  Float64(int32_t x) : Float64(int64_t(x)) {}
  Float64(float x) : bits(widen(as_bits(x)).bits) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator float() const {
    const uint64_t narrow =
        is_finite() ? soft::Single::join(parts()) : soft::Single::infinity() + (is_nan() ? 1 << 22 : 0);
    return as_float(uint32_t(bits >> 63 << 31 | narrow));
  }
  // To an integer type that holds the truncated value.
  template <class Integer> explicit operator Integer() const {
    const soft::Parts x = parts();
    const uint64_t whole = x.exponent <= -64 || x.exponent >= 64 ? 0
                           : x.exponent < 0                      ? x.digits >> -x.exponent
                                                                 : x.digits << x.exponent;
    return Integer(is_negative() ? 0 - whole : whole);
  }

  static Float64 with_bits(bool negative, uint64_t magnitude) {
    Float64 x;
    x.bits = uint64_t(negative) << 63 | magnitude;
    return x;
  }
  static Float64 of(bool negative, soft::Parts x) { return with_bits(negative, soft::Double::join(x)); }
  static Float64 infinity(bool negative) { return with_bits(negative, soft::Double::infinity()); }
  static Float64 nan() { return with_bits(false, soft::Double::infinity() | soft::power_of_two(51)); }

  bool is_negative() const { return bits >> 63 != 0; }
  uint64_t magnitude() const { return bits << 1 >> 1; }
  bool is_zero() const { return magnitude() == 0; }
  bool is_finite() const { return magnitude() < soft::Double::infinity(); }
  bool is_nan() const { return magnitude() > soft::Double::infinity(); }
  soft::Parts parts() const { return soft::Double::split(magnitude()); }
  // Rises with the value.
  int64_t rank() const { return is_negative() ? -int64_t(magnitude()) : int64_t(magnitude()); }

  static Float64 widen(uint32_t narrow) {
    const uint64_t size = narrow << 1 >> 1;
    if (size > soft::Single::infinity()) return nan();
    return size == soft::Single::infinity() ? infinity(narrow >> 31 != 0)
                                            : of(narrow >> 31 != 0, soft::Single::split(size));
  }

  static TOPS_OUTLINE Float64 add(Float64 larger, Float64 smaller) {
    const bool subtracts = larger.is_negative() != smaller.is_negative();
    if (subtracts && larger.magnitude() == smaller.magnitude())
      return larger.is_finite() ? with_bits(false, 0) : nan();
    if (!larger.is_finite()) return larger;
    const soft::Parts x = larger.parts();
    const soft::Parts y = smaller.parts();
    const uint64_t term = soft::shift_down(y.digits << 10, x.exponent - y.exponent);
    return of(larger.is_negative(),
              {subtracts ? (x.digits << 10) - term : (x.digits << 10) + term, x.exponent - 10});
  }
};

inline bool operator==(Float64 a, Float64 b) { return !a.is_nan() && a.rank() == b.rank(); }
inline bool operator<(Float64 a, Float64 b) { return !a.is_nan() && !b.is_nan() && a.rank() < b.rank(); }
inline bool operator!=(Float64 a, Float64 b) { return !(a == b); }
inline bool operator<=(Float64 a, Float64 b) { return a < b || a == b; }
inline bool operator>(Float64 a, Float64 b) { return b < a; }
inline bool operator>=(Float64 a, Float64 b) { return b <= a; }

inline Float64 operator-(Float64 x) { return Float64::with_bits(!x.is_negative(), x.magnitude()); }
inline Float64 operator+(Float64 a, Float64 b) {
  return a.magnitude() < b.magnitude() ? Float64::add(b, a) : Float64::add(a, b);
}
inline Float64 operator-(Float64 a, Float64 b) { return a + -b; }

inline TOPS_OUTLINE Float64 operator*(Float64 a, Float64 b) {
  const bool negative = a.is_negative() != b.is_negative();
  if (a.is_nan() || b.is_nan()) return Float64::nan();
  if (!a.is_finite() || !b.is_finite())
    return a.is_zero() || b.is_zero() ? Float64::nan() : Float64::infinity(negative);
  if (a.is_zero() || b.is_zero()) return Float64::with_bits(negative, 0);
  // In halves of 31 bits, so that no partial sum overflows.
  const soft::Parts x = soft::aligned(a.parts(), 61);
  const soft::Parts y = soft::aligned(b.parts(), 61);
  const uint64_t mask = soft::power_of_two(31) - 1;
  const uint64_t low = (x.digits & mask) * (y.digits & mask);
  const uint64_t middle =
      (x.digits >> 31) * (y.digits & mask) + (x.digits & mask) * (y.digits >> 31) + (low >> 31);
  const uint64_t high = (x.digits >> 31) * (y.digits >> 31) + (middle >> 31);
  return Float64::of(negative, {high | (((low | middle) & mask) != 0 ? 1 : 0), x.exponent + y.exponent + 62});
}

inline TOPS_OUTLINE Float64 operator/(Float64 a, Float64 b) {
  const bool negative = a.is_negative() != b.is_negative();
  if (a.is_nan() || b.is_nan() || (a.is_zero() && b.is_zero())) return Float64::nan();
  if (!a.is_finite() || b.is_zero()) return b.is_finite() ? Float64::infinity(negative) : Float64::nan();
  if (a.is_zero() || !b.is_finite()) return Float64::with_bits(negative, 0);
  const soft::Parts x = soft::aligned(a.parts(), 52);
  const soft::Parts y = soft::aligned(b.parts(), 52);
  uint64_t quotient = 0;
  uint64_t rest = x.digits;
  TOPS_ROLLED for (int step = 0; step < 6; ++step) {  // ten bits at a time
    quotient = (quotient << 10) + (rest << 10) / y.digits;
    rest = (rest << 10) % y.digits;
  }
  return Float64::of(negative, {quotient | (rest != 0 ? 1 : 0), x.exponent - y.exponent - 60});
}

inline uint64_t as_bits(Float64 x) { return x.bits; }
inline Float64 as_float(uint64_t bits) { return Float64::with_bits(false, bits); }

}  // namespace formula

namespace gpu {
namespace native {

using formula::Float64;

inline Float64 copysign(Float64 x, Float64 sign) {
  return Float64::with_bits(sign.is_negative(), x.magnitude());
}
inline Float64 abs(Float64 x) { return Float64::with_bits(false, x.magnitude()); }
inline Float64 fmin(Float64 a, Float64 b) { return a < b || b.is_nan() ? a : b; }
inline Float64 fmax(Float64 a, Float64 b) { return a > b || b.is_nan() ? a : b; }
// It rounds twice. The formulas that need an exact product never run in this type.
inline Float64 fma(Float64 a, Float64 b, Float64 c) { return a * b + c; }

// Beside 2^52 the last place is 1.
inline Float64 rint(Float64 x) {
  const Float64 whole = formula::soft::power_of_two(52);
  if (!(abs(x) < whole)) return x;
  return copysign((abs(x) + whole) - whole, x);
}
inline Float64 floor(Float64 x) { return rint(x) > x ? rint(x) - 1 : rint(x); }
inline Float64 ceil(Float64 x) { return -floor(-x); }
inline Float64 trunc(Float64 x) { return copysign(floor(abs(x)), x); }

inline int32_t ilogb(Float64 x) {
  return x.is_zero() ? 0 : formula::soft::aligned(x.parts(), 63).exponent + 63;
}
inline Float64 ldexp(Float64 x, int32_t n) {
  if (!x.is_finite()) return x;
  return Float64::of(x.is_negative(), {x.parts().digits, x.parts().exponent + n});
}

// Digit by digit, from two bits of the number at a time.
inline Float64 sqrt(Float64 x) {
  if (x < 0) return Float64::nan();
  if (x.is_zero() || !x.is_finite()) return x;
  const formula::soft::Parts high = formula::soft::aligned(x.parts(), 63);
  const int32_t odd = high.exponent & 1;
  uint64_t digits = high.digits >> odd;
  uint64_t root = 0;
  uint64_t rest = 0;
  TOPS_ROLLED for (int step = 0; step < 58; ++step, digits <<= 2) {
    rest = rest << 2 | digits >> 62;
    const bool fits = rest > 4 * root;
    rest -= fits ? 4 * root + 1 : 0;
    root = 2 * root + (fits ? 1 : 0);
  }
  return Float64::of(false, {root | (rest != 0 ? 1 : 0), (high.exponent + odd) / 2 - 26});
}

}  // namespace native
}  // namespace gpu
}  // namespace tops
