// Complex arrays as lists of numbers.
#pragma once

#include <complex>

#include "conformance/problem.h"

namespace tops::conformance {

using ComplexNumber = std::complex<Real>;

// An element of any array, by its row-major index.
inline ComplexNumber complex_at(const Array& array, int64_t index) {
  if (!is_complex(array.dtype)) return array.values[index];
  return {array.values[2 * index], array.values[2 * index + 1]};
}

// Appends an element, of which a real result keeps the real part. The op's bound, and `more_ulps` on top, are
// measured at `scale`.
inline void append_complex(Exact& exact, ComplexNumber value, Real scale, double more_ulps) {
  for (int part = 0; part < part_count(exact.dtype); ++part) {
    exact.values.push_back(part == 0 ? value.real() : value.imag());
    exact.scales.push_back(scale);
    exact.margins.push_back(more_ulps != 0 && std::isfinite(scale) ? more_ulps * ulp(exact.dtype, scale) : 0);
  }
}

}  // namespace tops::conformance
