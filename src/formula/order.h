// Unsigned keys that sort as plain numbers do. The zeros are equal, and NaN is above everything.
#pragma once

namespace tops {
namespace formula {

inline uint32_t order_key(uint32_t x) { return x; }
inline uint64_t order_key(uint64_t x) { return x; }
inline uint32_t order_key(int32_t x) { return uint32_t(x) ^ 1u << 31; }
inline uint64_t order_key(int64_t x) { return uint64_t(x) ^ uint64_t(1) << 63; }

template <class U> U float_order_key(U bits, U infinity) {
  const U middle = U(1) << (8 * sizeof(U) - 1);
  const U magnitude = bits & (middle - 1);
  const U key = bits == magnitude ? middle + magnitude : middle - magnitude;
  return magnitude > infinity ? ~U(0) : U(key);
}

inline uint32_t order_key(float x) { return float_order_key(as_bits(x), uint32_t(0xff) << 23); }
inline uint64_t order_key(Float64 x) { return float_order_key(as_bits(x), uint64_t(0x7ff) << 52); }

}  // namespace formula
}  // namespace tops
