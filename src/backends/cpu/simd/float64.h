// The primitive `in_float64` of src/formula/README.md. Only formulas that are long use it, so it is not
// inlined.
#pragma once

#include "backends/cpu/simd/simd.h"

namespace tops::cpu {

template <class Function>
[[gnu::noinline, gnu::flatten]] Vec<double> in_float64(Function function, Vec<double> x, Vec<double> y) {
  return function(x, y);
}

template <class Function>
[[gnu::noinline]] Vec<float> in_float64(Function function, Vec<float> x, Vec<float> y) {
  using Half = Native<float, Vec<double>::kLanes>;
  struct Halves {
    Half at[2];
  };
  const auto widened = [](Vec<float> whole, int n) {
    const Half half = std::bit_cast<Halves>(whole).at[n];
    return std::bit_cast<Vec<double>>(__builtin_convertvector(half, Native<double>));
  };
  Halves results;
  for (int n = 0; n < 2; ++n) {
    const Vec<double> result = in_float64(function, widened(x, n), widened(y, n));
    results.at[n] = __builtin_convertvector(std::bit_cast<Native<double>>(result), Half);
  }
  return std::bit_cast<Vec<float>>(results);
}

}  // namespace tops::cpu
