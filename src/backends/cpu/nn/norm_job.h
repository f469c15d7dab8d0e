// What the threads of a softmax or a norm share.
#pragma once

#include "backends/common/norm_call.h"
#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/nn/lane_rows.h"

namespace tops::cpu {

// Whether a view at the rows' rank is the same for every row.
inline bool is_shared(const NormRows& rows, const View& view) {
  return element_count(pick(view.shape, ~rows.axes())) == 1;
}

struct NormOperand {
  NormOperand(const NormRows& all, View view)
      : shared(is_shared(all, view)),
        rows(*broadcast_view(*view.operand(), all.shape()).operand(), all.axes()) {}

  bool shared;
  gemm::Rows rows;
};

// One direction of one formula.
template <class T> struct NormPasses {
  void (*on_row)(const ContiguousRow<T>&, T eps);
  void (*on_lanes)(const LaneRows<T>&, T eps);
};

// The terms of the parameters' gradients are added up in parts of `rows_in_part` rows.
template <class T> struct NormJob {
  NormPasses<T> passes;
  const NormCall& norm;
  NormOperand x;
  NormOperand g;
  NormOperand out;
  NormOperand weight;
  NormOperand bias;
  int64_t height = 1;  // how many rows are read at once
  bool is_uncached = false;
  bool streams = false;
  int64_t rows_in_part = 1;
  T* weight_parts = nullptr;
  T* bias_parts = nullptr;
};

}  // namespace tops::cpu
