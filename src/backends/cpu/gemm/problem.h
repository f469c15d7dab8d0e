// Two sets of rows and a metric between them.
#pragma once

#include "backends/cpu/gemm/rows.h"

// Declared only, since the formulas bring the vector library, which is most of a file's compile time.
namespace tops::formula {
enum class MetricId;
}

namespace tops::cpu::pairs {

using formula::MetricId;

// For the types of values, float and double, and of indices.
template <class T>
inline constexpr tops_dtype kNumberType = std::is_integral_v<T> ? TOPS_INT64
                                          : sizeof(T) == 4      ? TOPS_FLOAT32
                                                                : TOPS_FLOAT64;

struct Problem {
  static Problem of_cdist(Call call);
  // In a self-join, y is x.
  static Problem of_search(Call call);
  static Problem of_dot(const Rows& x, const Rows& y, tops_dtype compute);

  int64_t width() const { return x.width(); }
  // Steps of the metric over all pairs.
  double terms() const {
    return static_cast<double>(x.count()) * static_cast<double>(y.count()) *
           static_cast<double>(width() + 16);
  }
  bool is_cosine() const;
  // Whether the metric is a function of x.y, x.x and y.y.
  bool is_bilinear() const;

  Rows x;
  Rows y;
  MetricId metric;
  double parameter;
  tops_dtype compute;
  tops_dtype result;
  float key_sign;  // what a value is multiplied by so that the smallest is best
};

}  // namespace tops::cpu::pairs
