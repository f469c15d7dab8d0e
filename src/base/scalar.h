// What src/formula needs of a target in order to run on the host's plain numbers.
#pragma once

#include <bit>
#include <cstdint>

namespace tops::formula {

using Float64 = double;

inline uint32_t as_bits(float x) { return std::bit_cast<uint32_t>(x); }
inline uint64_t as_bits(double x) { return std::bit_cast<uint64_t>(x); }
inline float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline double as_float(uint64_t bits) { return std::bit_cast<double>(bits); }
inline uint32_t select(bool condition, uint32_t a, uint32_t b) { return condition ? a : b; }
inline float select(bool condition, float a, float b) { return condition ? a : b; }

}  // namespace tops::formula
