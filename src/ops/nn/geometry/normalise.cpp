#include "ops/nn/geometry/normalise.h"

#include <limits>
#include <string_view>

#include "layout/broadcast.h"

namespace tops {

NormRows::NormRows(Call call, const tops_operand& x) : shape_(shape_of(x)), rank_(x.rank) {
  const tops_attr* groups = call.find_attr("groups");
  has_channels_ = groups != nullptr || std::string_view(call->op->name) == "batch_norm";
  if (has_channels_ && rank_ < 2)
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_, ", but must be [batch, channels, ...]");
  if (groups != nullptr) {
    groups_ = groups->integer;
    if (groups_ < 1 || shape_[1] % groups_ != 0) {
      fail(TOPS_ERROR_ARGUMENT, "groups is ", groups_, ", but must be above 0 and divide the ", shape_[1],
           " channels of x (shape ", shape_, ")");
    }
    shape_ = whole(x).shape;
    axes_ = all_axes(shape_.rank()) & ~all_axes(2);
  } else if (has_channels_) {
    axes_ = all_axes(rank_) & ~AxisSet{0b10};
  } else if (const tops_attr* axes = call.find_attr("axes")) {
    axes_ = resolve_axes(axes, shape_);
  } else {
    const tops_attr* axis = call.find_attr("axis");
    axes_ = AxisSet{1} << resolve_axis(axis != nullptr ? axis->integer : -1, shape_);
  }
}

View NormRows::grouped(View x) const { return groups_ == 0 ? x : x.split(1, groups_); }

View NormRows::whole(const tops_operand& x) const { return grouped(View(x)); }

View NormRows::parameter(const tops_operand& p) const {
  View view(p);
  if (!has_channels_ || p.rank == 0) {
    while (view.shape.rank() < shape_.rank()) view.insert(0);
    return view;
  }
  view.insert(0);
  while (view.shape.rank() < rank_) view.insert(2);
  return grouped(view);
}

View NormRows::broadcast_parameter(const tops_operand& p) const {
  return broadcast_view(*parameter(p).operand(), shape_);
}

double norm_eps(Call call) {
  if (const tops_attr* eps = call.find_attr("eps")) return eps->real;
  return call.input(NormRows::kX)->dtype == TOPS_FLOAT64 ? std::numeric_limits<double>::epsilon()
                                                         : std::numeric_limits<float>::epsilon();
}

}  // namespace tops
