// The axis along which repeat and repeat_interleave work.
#pragma once

#include "base/call.h"
#include "layout/axes.h"

namespace tops {

struct RepeatedAxis {
  explicit RepeatedAxis(Call call)
      : is_flat(call.find_attr("axis") == nullptr),
        axis(is_flat ? 0 : axis_of(call)),
        shape(is_flat ? Dims{element_count(shape_of(*call.input(0)))} : shape_of(*call.input(0))) {}

  bool is_flat;
  int axis;
  Dims shape;  // of x, flattened if the call names no axis
};

}  // namespace tops
