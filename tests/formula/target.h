// A target that declares the primitives of src/formula/README.md and nothing else, so that a formula which
// leans on anything more fails to compile.
#pragma once

using int64_t = long long;
using uint64_t = unsigned long long;
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;

#include "formula/kinds.h"

namespace tops {
namespace formula {

uint32_t as_bits(float);
float as_float(uint32_t);
uint32_t select(bool, uint32_t, uint32_t);
float select(bool, float, float);
using Float64 = double;
uint64_t as_bits(Float64);
Float64 as_float(uint64_t);

// Not a bool, so that a branch on data is an error.
struct Mask {
  int lanes;
};
Mask operator&&(Mask, Mask);
Mask operator||(Mask, Mask);
Mask operator!(Mask);
bool any(Mask);

#define TOPS_COMMON_PRIMITIVES(V) \
  V operator+(V, V);              \
  V operator-(V, V);              \
  V operator*(V, V);              \
  V operator/(V, V);              \
  V operator-(V);                 \
  Mask operator==(V, V);          \
  Mask operator!=(V, V);          \
  Mask operator<(V, V);           \
  Mask operator<=(V, V);          \
  Mask operator>(V, V);           \
  Mask operator>=(V, V);          \
  V select(Mask, V, V);           \
  V abs(V);                       \
  V floor(V);                     \
  V ceil(V);                      \
  V trunc(V);                     \
  V rint(V);                      \
  V minimum(V, V);                \
  V maximum(V, V);                \
  Mask isnan(V);                  \
  Mask isinf(V);                  \
  Mask isfinite(V);

struct Integers {
  using Kind = Integer;
  enum { kBits = 32 };
  Integers() = default;
  Integers(int);
  static Integers highest();
  static Integers lowest();
  int lanes;
};
TOPS_COMMON_PRIMITIVES(Integers)
Integers operator&(Integers, Integers);
Integers operator|(Integers, Integers);
Integers operator<<(Integers, Integers);
Integers operator>>(Integers, Integers);
Integers operator^(Integers, Integers);
Integers popcount(Integers);

struct Reals {
  using Kind = Real;
  enum { kBits = 32 };
  Reals() = default;
  Reals(int);
  Reals(float);
  Reals(Float64);
  static Reals highest();
  static Reals lowest();
  static Reals smallest_normal();
  static Reals epsilon();
  float lanes;
};
TOPS_COMMON_PRIMITIVES(Reals)
Reals sqrt(Reals);
Reals fma(Reals, Reals, Reals);
Reals copysign(Reals, Reals);
Reals max_unordered(Reals, Reals);
Reals max_magnitude(Reals, Reals);
Reals exact_fma(Reals, Reals, Reals);
Reals at_least(Reals, Reals);
Reals at_most(Reals, Reals);
Reals two_to(Reals);
Reals exponent(Reals);
Reals mantissa(Reals);
Reals scale2(Reals, Reals);
template <class Function> Reals each_lane(Function function, Reals x) { return function(x.lanes); }
template <class Function> Reals in_float64(Function function, Reals x, Reals y) { return function(x, y); }

}  // namespace formula
}  // namespace tops
