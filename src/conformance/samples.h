// Input data, the same for a seed on every platform.
#pragma once

#include "conformance/array.h"

namespace tops::conformance {

enum class Values {
  Ordinary,  // either sign; floats within a few binades of 1, and integers up to 100
  Grid,      // a handful of small numbers, so that ties, zeros and duplicates are common
  Special,   // a mixture of those two, of random bits and of `special_values`
  RareNan    // ordinary, with a NaN or an infinity here and there
};

// SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  // For a limit up to 2^32.
  int64_t below(int64_t limit) { return static_cast<int64_t>((next() >> 32) * limit >> 32); }
  // In [-1, 1), with a full float64 significand.
  Real symmetric() { return static_cast<double>(static_cast<int64_t>(next())) * 0x1p-63; }
  template <class List> const auto& pick(const List& list) { return list[below(std::ssize(list))]; }

  Array array(tops_dtype dtype, const Shape& shape, Values values);
  // Uniformly distributed, and then rounded.
  Array between(tops_dtype dtype, const Shape& shape, Real low, Real high);

 private:
  uint64_t state_;
};

// Signed zeros, infinities, NaNs, subnormals, and the limits and rounding ties of every type, as far as
// `dtype` holds them. For bool, several bytes that mean true.
const Array& special_values(tops_dtype dtype);

// Numbers on and next to the midpoints between floats of the narrower types, where rounding twice goes wrong.
Array rounding_traps(tops_dtype dtype, Random& random);

// With an infinity or a NaN at each end and at one more index: so few that most sums of its elements stay
// finite.
Array with_few_not_finite(const Array& floats, Random& random);

// Every bit pattern of a type of one or two bytes.
Array every_pattern(tops_dtype dtype);

}  // namespace tops::conformance
