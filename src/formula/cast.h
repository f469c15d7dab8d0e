// Conversion of one plain number to any element type, rounding once. Needs kinds.h and short_floats.h.
#pragma once

namespace tops {
namespace formula {

struct Boolean {
  uint8_t byte;
};

// The number that an element holds.
template <class T> T value_of(T element) { return element; }
inline uint8_t value_of(Boolean element) { return element.byte != 0 ? 1 : 0; }
inline float value_of(Float16 element) { return Float16::decode(uint32_t(element.bits)); }
inline float value_of(BFloat16 element) { return BFloat16::decode(uint32_t(element.bits)); }
inline float value_of(Float8E4M3 element) { return Float8E4M3::decode(uint32_t(element.bits)); }
inline float value_of(Float8E5M2 element) { return Float8E5M2::decode(uint32_t(element.bits)); }

template <class T> struct Limits {
  using Kind = Integer;
  static constexpr bool is_signed() { return T(-1) < T(1); }
  static constexpr int digits() { return int(8 * sizeof(T)) - int(is_signed()); }
  static constexpr T highest() { return T(~uint64_t(0) >> (64 - digits())); }
  static constexpr T lowest() { return T(~highest()); }
};
template <> struct Limits<float> {
  using Kind = Real;
  static constexpr int digits() { return 24; }
  static constexpr float highest() { return 3.40282347e38f; }
};

template <class T> T clamp_to(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

// Clears the low `count` bits, and sets the one above them if any was set. A number rounded "to odd" like
// this, with two bits to spare, rounds to a narrower format exactly as the original would.
template <class T> T round_to_odd(T bits, T count) {
  const T mask = (T(1) << count) - 1;
  return (bits | ((bits & mask) + mask)) & ~mask;
}

// 12 if the magnitude reaches 2^bit, and else 0.
template <class T> T twelve_from(T magnitude, int bit) {
  return bit < Limits<T>::digits() && (magnitude >> bit) != 0 ? 12 : 0;
}

// A float32 that rounds to any shorter format as `x` does. These keep 13 significant bits or more.
template <class T> float narrow_to_odd(T x) {
  if (Limits<T>::digits() <= 24) return float(x);
  const T magnitude = Limits<T>::is_signed() ? T(x ^ (x >> (8 * sizeof(T) - 1))) : x;
  const T dropped = twelve_from(magnitude, 24) + twelve_from(magnitude, 36) + twelve_from(magnitude, 48) +
                    twelve_from(magnitude, 60);
  return float(round_to_odd(x, dropped));
}
inline float narrow_to_odd(float x) { return x; }

template <> struct Limits<Float64> {
  using Kind = Real;
  static constexpr int digits() { return 53; }
  static Float64 highest() { return as_float(uint64_t(0x7fefffffffffffff)); }
};
inline float narrow_to_odd(Float64 x) { return float(as_float(round_to_odd(as_bits(x), uint64_t(40)))); }

// `Cast<To>::from(x, saturate)` converts a number.
template <class To, class = void> struct Cast {
  template <class T> static To from(T x, bool saturate) {
    return convert(x, saturate, typename Limits<To>::Kind(), typename Limits<T>::Kind());
  }

  template <class T, class AnyKind> static To convert(T x, bool saturate, Real, AnyKind) {
    return saturate ? clamp_to(To(x), -Limits<To>::highest(), Limits<To>::highest()) : To(x);
  }

  template <class T> static To convert(T x, bool saturate, Integer, Integer) {
    const bool narrows = Limits<To>::digits() < Limits<T>::digits();
    const bool both_signed = Limits<To>::is_signed() && Limits<T>::is_signed();
    const T low = !both_signed ? T(0) : narrows ? T(Limits<To>::lowest()) : Limits<T>::lowest();
    const T high = narrows ? T(Limits<To>::highest()) : Limits<T>::highest();
    return To(saturate ? clamp_to(x, low, high) : x);
  }

  template <class T> static To convert(T x, bool /*saturate*/, Integer, Real) {
    const T low = T(Limits<To>::lowest());
    const T high = T(Limits<To>::highest());
    const T number = x == x ? T(x) : T(0);  // NOLINT(misc-redundant-expression): false for NaN
    if (Limits<To>::digits() <= Limits<T>::digits()) return To(clamp_to(number, low, high));
    // `high` was rounded up to a power of two, which is out of range.
    const T raised = number < low ? low : number;
    const To inside = To(raised < high ? T(raised) : T(0));
    return raised < high ? inside : Limits<To>::highest();
  }
};

template <> struct Cast<Boolean> {
  template <class T> static Boolean from(T x, bool /*saturate*/) { return Boolean{uint8_t(x != T(0))}; }
};

// The float that a short one is encoded from.
template <class Short, class T> float before_encoding(T x, bool saturate) {
  const float narrowed = narrow_to_odd(x);
  return saturate ? clamp_to(narrowed, -Short::largest(), Short::largest()) : narrowed;
}

// The short floats, which are the types that state their `largest`.
template <class Short> struct Cast<Short, decltype(void(Short::largest()))> {
  template <class T> static Short from(T x, bool saturate) {
    return Short{decltype(Short::bits)(Short::encode(before_encoding<Short>(x, saturate)))};
  }
};

}  // namespace formula
}  // namespace tops
