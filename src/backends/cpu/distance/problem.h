// Two sets of rows and a metric between them, as cdist and the searches are given.
#pragma once

#include "backends/cpu/gemm/problem.h"

// Declared only, since the formulas bring the vector library, which is most of a file's compile time.
namespace tops::formula {
enum class MetricId;
}

namespace tops::cpu::distance {

using formula::MetricId;
using gemm::BlockShape;
using gemm::kNumberType;
using gemm::Rows;
using gemm::RowSelection;

class QuantisedBase;

struct Problem : gemm::Problem {
  static Problem of_cdist(Call call);
  // In a self-join, y is x.
  static Problem of_search(Call call);

  bool is_cosine() const;
  // Whether the metric is a function of x.y, x.x and y.y.
  bool is_bilinear() const;

  MetricId metric;
  double parameter;
  tops_dtype compute;
  tops_dtype result;
  float key_sign;                              // what a value is multiplied by so that the smallest is best
  const QuantisedBase* quantised_y = nullptr;  // for a search whose base is a constant
  const Rows* mask = nullptr;                  // for a search that may find only some pairs
};

// The slices that cdist's `axes` attribute picks out of `x`, for one batch after another.
Rows cdist_slices(Call call, const tops_operand& x);

}  // namespace tops::cpu::distance
