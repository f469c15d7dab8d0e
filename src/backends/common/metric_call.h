// Reads the call of distance, cdist or a search: its metric and its working type.
#pragma once

#include <cmath>
#include <limits>

#include "backends/common/formulas.h"
#include "base/call.h"
#include "layout/axes.h"

namespace tops {

struct MetricCall {
  formula::MetricId id;
  double parameter;
  tops_dtype working_type;  // float32 or float64

  bool larger_is_better() const {
    return id == formula::MetricId::Dot || id == formula::MetricId::CosineSimilarity;
  }
};

// `result` is the output or its gradient.
inline MetricCall metric_call(Call call, const tops_operand& x, const tops_operand& y, tops_dtype result) {
  using formula::MetricId;
  auto id = static_cast<MetricId>(call.attr("metric").integer);
  const double parameter = call.attr(id == MetricId::Minkowski ? "p" : "eps").real;
  if (id == MetricId::Minkowski && parameter == 1) id = MetricId::Manhattan;
  if (id == MetricId::Minkowski && parameter == 2) id = MetricId::Euclidean;
  if (id == MetricId::Minkowski && std::isinf(parameter)) id = MetricId::Chebyshev;
  return {id, parameter, holding_float(holding_float(x.dtype, y.dtype), result)};
}

// The type of the values that cdist or a search gives, in either pass.
inline tops_dtype pair_result_type(Call call, const tops_operand& x, const tops_operand& y) {
  const tops_attr* dtype = call.find_attr("dtype");
  return dtype != nullptr ? static_cast<tops_dtype>(dtype->integer) : holding_float(x.dtype, y.dtype);
}

inline bool float64_holds(const tops_operand& x) {
  return exact_common(TOPS_FLOAT64, x.dtype) == TOPS_FLOAT64;
}

// The metric's power of an element that is at least this large, or of its difference from another, cannot
// underflow.
template <class T> T underflow_bound(formula::MetricId id, double parameter) {
  const double power = id == formula::MetricId::Minkowski ? parameter : 2;
  return 2 * std::pow(std::numeric_limits<T>::min(), 1 / power) / std::numeric_limits<T>::epsilon();
}

// The largest T that is not above `limit`, so that comparing with it is comparing with the true value.
template <class T> T round_down(double limit) {
  const T nearest = static_cast<T>(limit);
  return nearest > limit ? std::nextafter(nearest, -std::numeric_limits<T>::infinity()) : nearest;
}

// For bit_hamming: views x and y as unsigned elements, as wide as their layout allows.
inline void view_bits(View& x, View& y, AxisSet axes, const Dims& shape) {
  const int size = dtype_size(x.operand()->dtype);
  const int last = shape.rank() - 1;
  const auto packs = [&](View& view) {
    const int64_t per_word = 8 / size;
    const auto whole = [&](int64_t count) { return count % per_word == 0; };
    return view.shape.rank() > 0 && view.shape.back() == shape.back() && view.strides.back() == 1 &&
           whole(shape.back()) && std::all_of(view.strides.begin(), view.strides.end() - 1, whole) &&
           reinterpret_cast<uintptr_t>(address_of(*view.operand())) % 8 == 0;
  };
  const int width = last >= 0 && contains(axes, last) && packs(x) && packs(y) ? 8 : size;
  for (View* view : {&x, &y}) {
    view->reinterpret(unsigned_of_size(width));
    if (width == size) continue;
    view->shape.back() /= width / size;
    for (int axis = 0; axis + 1 < view->shape.rank(); ++axis) view->strides[axis] /= width / size;
  }
}

}  // namespace tops
