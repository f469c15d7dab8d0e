// Data, brute-force references and shorthands for the tests of cdist and the searches.
#pragma once

#include <catch2/catch_test_macros.hpp>

#include <functional>
#include <random>

#include "client/handles.h"

namespace tops::test {

using namespace client;
using Real = long double;

// Every CPU tier that this machine runs.
std::vector<const char*> tiers();

struct Metric {
  std::string name;
  double p = 2;

  Attrs attrs(const Attrs& more = {}) const;
  bool larger_is_better() const { return name == "dot" || name == "cosine_similarity"; }
};

// All but bit_hamming, with minkowski both at a p that has a kernel of its own and at one that has not.
const std::vector<Metric>& metrics();
// Those that come from dot products, and so have a quantised filter and integer kernels.
const std::vector<Metric>& bilinear_metrics();

// Element (row, column) is make(row, column), cast to `dtype`.
Tensor matrix(int64_t rows, int64_t width, const std::function<double(int64_t, int64_t)>& make,
              tops_dtype dtype = TOPS_FLOAT32);

class Random {
 public:
  double uniform(double low = -1, double high = 1) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  Tensor matrix(int64_t rows, int64_t width, tops_dtype dtype = TOPS_FLOAT32, double low = -1,
                double high = 1) {
    return test::matrix(
        rows, width, [&](int64_t, int64_t) { return uniform(low, high); }, dtype);
  }

 private:
  std::mt19937_64 engine_;  // NOLINT(cert-msc51-cpp): the same data on every run
};

Tensor cast(const Tensor& x, tops_dtype dtype);
std::vector<double> numbers(const Tensor& x);
// Bit for bit, NaN and the sign of zero included.
bool identical(const std::vector<double>& a, const std::vector<double>& b);

// A result, and the size against which its error is measured.
struct Exact {
  Real value = 0;
  Real magnitude = 0;

  // Within the library's stated 80 units in the last place.
  bool admits(double result, tops_dtype dtype) const;
};

Exact reference(const Metric& metric, const double* x, const double* y, int64_t width);
// By each element of x.
std::vector<Exact> reference_gradient(const Metric& metric, const double* x, const double* y, int64_t width);

Tensor cdist(const Metric& metric, const Tensor& x, const Tensor& y, const char* tier, int threads = 1,
             const Attrs& more = {});

}  // namespace tops::test
