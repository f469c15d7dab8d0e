// How the length of a Fourier transform is factored.
#pragma once

#include <array>
#include <cstdint>

namespace tops {

// A butterfly of a prime size costs that size for each element. Above this, Bluestein's algorithm costs less.
inline constexpr int kMaxRadix = 127;

struct Radices {
  const uint8_t* begin() const { return at.data(); }
  const uint8_t* end() const { return at.data() + count; }

  std::array<uint8_t, 32> at{};  // 3^27 is over twice the greatest length
  int count = 0;
  int64_t rest = 1;  // the product of the primes above kMaxRadix
};

// The odd primes of `length`, and then as few powers of two as there can be with none above 2^max_bits.
Radices radices_of(int64_t length, int max_bits);

inline bool needs_bluestein(int64_t length) { return length > kMaxRadix && radices_of(length, 4).rest > 1; }

// The length of Bluestein's convolution: the least that will do of `multiple` times powers of 2, 3 and 5.
int64_t convolution_length(int64_t length, int64_t multiple);

// Two numbers whose sum is pi / 2n, to twice their precision.
std::array<double, 2> quarter_turn_over(int64_t n);

}  // namespace tops
