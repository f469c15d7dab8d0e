#include "backends/cpu/support.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tops::test {

std::vector<const char*> tiers() {
  std::vector<const char*> names;
  const tops_op* op = find_op("cdist");
  for (int32_t i = 0; const tops_backend_info* backend = tops_op_backend(op, TOPS_FORWARD, i); ++i) {
    if (std::strcmp(backend->device_type, "cpu") == 0) names.push_back(backend->name);
  }
  REQUIRE(!names.empty());
  return names;
}

Attrs Metric::attrs(const Attrs& more) const {
  Attrs all = {string_attr("metric", name.c_str())};
  if (name == "minkowski") all.push_back(float_attr("p", p));
  if (name == "mismatches") all.push_back(float_attr("eps", 0.5));
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

const std::vector<Metric>& bilinear_metrics() {
  static const std::vector<Metric> list = {
      {"dot"}, {"euclidean"}, {"sqeuclidean"}, {"cosine_similarity"}, {"cosine_distance"}};
  return list;
}

const std::vector<Metric>& metrics() {
  static const std::vector<Metric> list = [] {
    std::vector<Metric> all = {{"manhattan"}, {"chebyshev"}, {"minkowski", 3}, {"minkowski", 1.7},
                               {"jaccard"},   {"hamming"},   {"mismatches"}};
    all.insert(all.end(), bilinear_metrics().begin(), bilinear_metrics().end());
    return all;
  }();
  return list;
}

Tensor cast(const Tensor& x, tops_dtype dtype) { return run("cast", {x}, {dtype_attr("dtype", dtype)}); }

Tensor matrix(int64_t rows, int64_t width, const std::function<double(int64_t, int64_t)>& make,
              tops_dtype dtype) {
  std::vector<double> values(rows * width);
  for (int64_t n = 0; n < rows * width; ++n) values[n] = make(n / width, n % width);
  return cast(Tensor::of({rows, width}, values), dtype);
}

std::vector<double> numbers(const Tensor& x) {
  const Tensor wide = cast(x, TOPS_FLOAT64);
  return {wide.data<double>(), wide.data<double>() + wide.count()};
}

bool identical(const std::vector<double>& a, const std::vector<double>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0);
}

bool Exact::admits(double result, tops_dtype dtype) const {
  const bool wide = dtype == TOPS_FLOAT64;
  const double rounded = wide ? static_cast<double>(value) : static_cast<float>(value);
  if (!std::isfinite(rounded)) return std::isnan(rounded) ? std::isnan(result) : result == rounded;
  const int exponent = std::max(magnitude == 0 ? -2000 : std::ilogb(magnitude), wide ? -1022 : -126);
  return std::abs(result - value) <= std::ldexp(Real{80}, exponent - (wide ? 52 : 23));
}

namespace {

template <class Term> Real sum(const double* x, const double* y, int64_t width, Term term) {
  Real total = 0;
  Real lost = 0;
  for (int64_t k = 0; k < width; ++k) {
    const Real next = term(Real{x[k]}, Real{y[k]}) - lost;
    const Real sum = total + next;
    lost = std::isfinite(sum) ? (sum - total) - next : 0;
    total = sum;
  }
  return total;
}

Real dot(const double* x, const double* y, int64_t width) { return sum(x, y, width, std::multiplies<>()); }

Real sign(Real x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
Real larger(Real a, Real b) { return std::max(a, b); }
Real smaller(Real a, Real b) { return std::min(a, b); }

Real distance(const Metric& metric, const double* x, const double* y, int64_t width) {
  const auto total = [&](auto term) { return sum(x, y, width, term); };
  const auto square = [](Real a, Real b) { return (a - b) * (a - b); };
  const std::string& name = metric.name;
  if (name == "manhattan") return total([](Real a, Real b) { return std::abs(a - b); });
  if (name == "sqeuclidean") return total(square);
  if (name == "euclidean") return std::sqrt(total(square));
  if (name == "hamming") return total(std::not_equal_to<>()) / static_cast<Real>(width);
  if (name == "mismatches") return total([](Real a, Real b) { return !(std::abs(a - b) <= 0.5); });
  if (name == "minkowski") {
    return std::pow(total([&](Real a, Real b) { return std::pow(std::abs(a - b), Real{metric.p}); }),
                    1 / Real{metric.p});
  }
  Real largest = 0;
  for (int64_t k = 0; k < width; ++k) largest = std::max(largest, std::abs(Real{x[k]} - y[k]));
  return largest;
}

}  // namespace

Exact reference(const Metric& metric, const double* x, const double* y, int64_t width) {
  if (metric.name == "dot") {
    return {dot(x, y, width), sum(x, y, width, [](Real a, Real b) { return std::abs(a * b); })};
  }
  if (metric.name.starts_with("cosine")) {
    const Real norms = std::sqrt(dot(x, x, width)) * std::sqrt(dot(y, y, width));
    const Real cosine = norms == 0 ? 0 : dot(x, y, width) / norms;
    return {metric.larger_is_better() ? cosine : 1 - cosine, 1};
  }
  if (metric.name == "jaccard") return {1 - sum(x, y, width, smaller) / sum(x, y, width, larger), 1};
  const Real value = distance(metric, x, y, width);
  return {value, value};
}

std::vector<Exact> reference_gradient(const Metric& metric, const double* x, const double* y, int64_t width) {
  const std::string& name = metric.name;
  const Real value = reference(metric, x, y, width).value;
  const Real xx = dot(x, x, width);
  const Real xy = dot(x, y, width);
  const Real norms = (metric.larger_is_better() ? 1 : -1) * std::sqrt(xx * dot(y, y, width));
  const Real maxima = sum(x, y, width, larger);
  const Real ties = sum(x, y, width, [&](Real a, Real b) { return std::abs(a - b) == value; });
  const Real p = name == "manhattan" ? 1 : name == "euclidean" ? 2 : metric.p;
  std::vector<Exact> gradient(width);
  for (int64_t k = 0; k < width; ++k) {
    const Real d = Real{x[k]} - y[k];
    Real first = 0;
    Real second = 0;
    if (name == "dot") {
      first = y[k];
    } else if (name == "sqeuclidean") {
      first = 2 * d;
    } else if (name == "chebyshev") {
      first = std::abs(d) == value ? sign(d) / ties : 0;
    } else if (name == "manhattan" || name == "euclidean" || name == "minkowski") {
      first = d == 0 ? 0 : sign(d) * std::pow(std::abs(d) / value, p - 1);
    } else if (name == "jaccard" && value != 0) {
      first = (sign(d) - 1) / 2 / maxima;
      second = (1 - value) * (sign(d) + 1) / 2 / maxima;
    } else if (name.starts_with("cosine")) {
      // x.y may itself have cancelled, so its error is measured against the norms.
      gradient[k] = {(y[k] - x[k] * xy / xx) / norms, std::abs(y[k] / norms) + std::abs(x[k] / xx)};
      continue;
    }
    gradient[k] = {first + second, std::abs(first) + std::abs(second)};
  }
  return gradient;
}

Tensor cdist(const Metric& metric, const Tensor& x, const Tensor& y, const char* tier, int threads,
             const Attrs& more) {
  return Command("cdist", metric.attrs(more), tier).forward({x, y}, {}, Stream(threads))[0];
}

}  // namespace tops::test
