// Metal's software float64, against the processor's own.
#include <array>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#define TOPS_OUTLINE
#define TOPS_ROLLED

namespace tops::formula {
uint32_t as_bits(float x) { return std::bit_cast<uint32_t>(x); }
float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
}  // namespace tops::formula

namespace tops::gpu::native {
int32_t leading_zeros(uint64_t x) { return std::countl_zero(x); }
}  // namespace tops::gpu::native

#include "backends/metal/float64.h"

namespace {

using tops::formula::Float64;
namespace native = tops::gpu::native;

Float64 soft(double x) { return std::bit_cast<Float64>(x); }

// Any NaN is as good as another.
bool same(Float64 got, double wanted) {
  return std::isnan(wanted) ? std::isnan(std::bit_cast<double>(got))
                            : got.bits == std::bit_cast<uint64_t>(wanted);
}

// The edges, and numbers with runs of equal bits, whose sums and products fall on and beside ties.
std::vector<double> samples() {
  using Limits = std::numeric_limits<double>;
  std::vector<double> all = {0,
                             0.5,
                             1,
                             1.5,
                             2.5,
                             0x1p52,
                             0x1p53,
                             0x1p-149,
                             0x1p-150,
                             0x1.ffffffp127,
                             Limits::min(),
                             Limits::denorm_min(),
                             Limits::max(),
                             Limits::infinity(),
                             Limits::quiet_NaN()};
  std::mt19937_64 random(1);
  while (all.size() < 700) {
    const uint64_t run = ((uint64_t{1} << random() % 53) - 1) << random() % 53;
    const uint64_t fraction =
        (random() % 3 == 0 ? random() : run ^ (random() % 2)) & ((uint64_t{1} << 52) - 1);
    const std::array<uint64_t, 4> exponents = {random() % 2047, random() % 3, 993 + random() % 90,
                                               870 + random() % 40};
    all.push_back(std::bit_cast<double>(exponents[random() % 4] << 52 | fraction));
  }
  for (size_t n = 0, count = all.size(); n < count; ++n) all.push_back(-all[n]);
  return all;
}

}  // namespace

TEST_CASE("arithmetic and comparisons have the processor's results") {
  const std::vector<double> all = samples();
  for (const double a : all) {
    for (const double b : all) {
      const Float64 x = soft(a);
      const Float64 y = soft(b);
      const bool computes =
          same(x + y, a + b) && same(x - y, a - b) && same(x * y, a * b) && same(x / y, a / b);
      const bool compares = (x < y) == (a < b) && (x == y) == (a == b) && (x >= y) == (a >= b);
      if (!computes || !compares) FAIL(std::hexfloat << a << " and " << b);
    }
  }
}

TEST_CASE("so have roots, roundings and conversions") {
  for (const double a : samples()) {
    INFO(std::hexfloat << a);
    const Float64 x = soft(a);
    CHECK(same(native::sqrt(x), std::sqrt(a)));
    CHECK(same(native::rint(x), std::rint(a)));
    CHECK(same(native::floor(x), std::floor(a)));
    CHECK(same(native::ceil(x), std::ceil(a)));
    CHECK(same(native::trunc(x), std::trunc(a)));
    CHECK(same(native::ldexp(x, -1000), std::ldexp(a, -1000)));
    CHECK(same(static_cast<float>(x), static_cast<float>(a)));
    if (a != 0 && std::isfinite(a)) CHECK(native::ilogb(x) == std::ilogb(a));
    if (std::abs(a) < 0x1p63) CHECK(static_cast<int64_t>(x) == static_cast<int64_t>(a));
    CHECK(same(x.bits, static_cast<double>(x.bits)));
    CHECK(same(static_cast<int64_t>(x.bits), static_cast<double>(static_cast<int64_t>(x.bits))));
  }
}
