// Element types as the references see them. Nothing here is shared with the library under test.
#pragma once

#include <tensorops/tensorops.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

namespace tops::conformance {

using Real = long double;
using Bits = uint64_t;  // the bytes of an element, or of one part of a complex one, in the low bits

// Where this is false, Real can judge neither 64-bit integers nor float64, and those cases are skipped.
inline constexpr bool kRealIsWide = std::numeric_limits<Real>::digits >= 64;
inline constexpr Real kInf = std::numeric_limits<Real>::infinity();
inline constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();

inline constexpr std::array<tops_dtype, 4> kFloatTypes = {TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT32,
                                                          TOPS_FLOAT64};
inline constexpr std::array<tops_dtype, 13> kAllTypes = {
    TOPS_BOOL,   TOPS_INT8,   TOPS_INT16,   TOPS_INT32,    TOPS_INT64,   TOPS_UINT8,  TOPS_UINT16,
    TOPS_UINT32, TOPS_UINT64, TOPS_FLOAT16, TOPS_BFLOAT16, TOPS_FLOAT32, TOPS_FLOAT64};

inline constexpr std::array<tops_dtype, 2> kStorageTypes = {TOPS_FLOAT8_E4M3FN, TOPS_FLOAT8_E5M2};
inline constexpr std::array<tops_dtype, 2> kComplexTypes = {TOPS_COMPLEX64, TOPS_COMPLEX128};

constexpr bool is_complex(tops_dtype type) { return type >= TOPS_COMPLEX64; }
constexpr bool is_storage(tops_dtype type) { return type > TOPS_FLOAT64 && !is_complex(type); }
constexpr bool is_signed(tops_dtype type) { return type >= TOPS_INT8 && type <= TOPS_INT64; }
constexpr bool is_unsigned(tops_dtype type) { return type >= TOPS_UINT8 && type <= TOPS_UINT64; }
constexpr bool is_integer(tops_dtype type) { return is_signed(type) || is_unsigned(type); }
constexpr bool is_float(tops_dtype type) { return type >= TOPS_FLOAT16 && !is_complex(type); }

// A complex element has a real and an imaginary part. Any other is its own only part.
constexpr int part_count(tops_dtype type) { return is_complex(type) ? 2 : 1; }
constexpr tops_dtype part_type(tops_dtype type) {
  return !is_complex(type) ? type : type == TOPS_COMPLEX64 ? TOPS_FLOAT32 : TOPS_FLOAT64;
}
// complex128 for float64 and for itself, and otherwise complex64.
constexpr tops_dtype complex_type(tops_dtype type) {
  return part_type(type) == TOPS_FLOAT64 ? TOPS_COMPLEX128 : TOPS_COMPLEX64;
}

// The type in which a float type's arithmetic is done.
constexpr tops_dtype compute_type(tops_dtype type) { return part_type(complex_type(type)); }

// Of a whole element. Given a complex type, the functions after this one work on one part.
int size_of(tops_dtype type);
// The finite limits.
Real lowest(tops_dtype type);
Real highest(tops_dtype type);
// The gap between the floats of `type` around a finite `value`.
Real ulp(tops_dtype type, Real value);

// Floats round to nearest even and overflow to infinity, or to NaN if they have none. Integers truncate and
// saturate, and NaN gives 0.
Real round_to(tops_dtype type, Real value);
Bits encode(tops_dtype type, Real value);
Real decode(tops_dtype type, Bits bits);

// An integer's two's complement, which `decode` wraps into any integer type.
inline Bits twos_complement(Real value) {
  return value < 0 ? 0 - static_cast<Bits>(-value) : static_cast<Bits>(value);
}

// With enough digits to tell the value from its neighbours in `type`.
std::string to_text(Real value, tops_dtype type = TOPS_FLOAT64);

// A compensated sum, so that a reference's own error stays far below any bound however many terms it has.
class Sum {
 public:
  void add(Real term) { add(term, std::abs(term)); }
  // For a term that is itself a sum of terms of this magnitude.
  void add(Real term, Real magnitude) {
    const Real next = total_ + term;
    lost_ += std::abs(total_) >= std::abs(term) ? (total_ - next) + term : (term - next) + total_;
    total_ = next;
    magnitude_ += magnitude;
  }
  Real value() const { return std::isfinite(total_) ? total_ + lost_ : total_; }
  Real magnitude() const { return magnitude_; }

 private:
  Real total_ = 0;
  Real lost_ = 0;
  Real magnitude_ = 0;
};

}  // namespace tops::conformance
