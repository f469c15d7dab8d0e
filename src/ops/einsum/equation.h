// This folder is einsum, which is a decomposition on every device.
//
//   equation.h      This file: the equation, read against the operands' shapes
//   order.h         the order in which the operands are multiplied, two at a time
//   contraction.h   the steps: sums, copies and products of two
//   matrices.h      such a product, as a matmul of views
//   einsum.cpp      the schema, and both passes
#pragma once

#include <bit>

#include "base/call.h"

namespace tops::ops::einsum {

inline constexpr int kMaxOperands = 32;
inline constexpr int kMaxLabels = 64;

// A label is a letter of the equation, or one axis of its ellipsis. This has a bit for each label's number.
using Labels = uint64_t;

constexpr Labels only(int64_t label) { return Labels{1} << label; }

// In rising order.
Dims list_labels(Labels labels);

// The label of each axis of a tensor.
class Subscripts {
 public:
  int rank() const { return rank_; }
  int operator[](int axis) const { return labels_[axis]; }
  Labels all() const { return all_; }
  void push_back(int label) {
    labels_[rank_++] = static_cast<uint8_t>(label);
    all_ |= only(label);
  }

 private:
  Labels all_ = 0;
  int rank_ = 0;
  std::array<uint8_t, kMaxRank> labels_;
};

class Equation {
 public:
  // Fails if the call's equation is malformed, or does not fit its inputs.
  explicit Equation(Call call);

  const Subscripts& input(int n) const { return inputs_[n]; }
  const Subscripts& output() const { return output_; }
  Dims output_shape() const;

  int64_t extent(int64_t label) const { return extents_[label]; }
  // Whether some extent is 0.
  bool has_no_terms() const { return has_no_terms_; }
  // The elements of a tensor with these labels. It is for weighing choices, and so cannot overflow.
  double size(Labels labels) const {
    double product = 1;
    for (; labels != 0; labels &= labels - 1)
      product *= static_cast<double>(extents_[std::countr_zero(labels)]);
    return product;
  }

 private:
  class Parser;

  std::array<Subscripts, kMaxOperands> inputs_;
  Subscripts output_;
  std::array<int64_t, kMaxLabels> extents_;
  bool has_no_terms_ = false;
};

}  // namespace tops::ops::einsum
