// The operands of a softmax or a norm, seen as rows along some axes of one shape.
#pragma once

#include "layout/axes.h"

namespace tops {

class NormRows {
 public:
  enum Slot { kX, kWeight, kBias, kMean, kVar };

  // `x` is any operand with the shape of the call's first input. Fails on a bad axis or number of groups.
  NormRows(Call call, const tops_operand& x);

  // With one more axis than x if the channels are in groups.
  const Dims& shape() const { return shape_; }
  AxisSet axes() const { return axes_; }
  int64_t count() const { return element_count(pick(shape_, ~axes_)); }
  int64_t width() const { return element_count(pick(shape_, axes_)); }
  // Whether the other inputs have one entry for each channel (axis 1), instead of broadcasting to x.
  bool has_channels() const { return has_channels_; }

  // An operand that has x's shape, viewed with shape().
  View whole(const tops_operand& x) const;
  // Another input or its gradient, at the rank of shape(), with an extent of 1 on the axes of its broadcast.
  View parameter(const tops_operand& p) const;
  // The same, broadcast to shape().
  View broadcast_parameter(const tops_operand& p) const;

 private:
  View grouped(View x) const;

  Dims shape_;
  AxisSet axes_ = 0;
  int rank_;
  int64_t groups_ = 0;
  bool has_channels_ = false;
};

// The attribute, or if it was omitted the epsilon of the type in which x computes.
double norm_eps(Call call);

}  // namespace tops
