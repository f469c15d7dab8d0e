// The calls of grid_sample, roi_align and nms.
#pragma once

#include "base/call.h"
#include "base/scalar.h"
#include "layout/loop_nest.h"
// These need the primitives.
#include "formula/interpolation.h"
#include "formula/points.h"

namespace tops {

// An operand of [samples, channels, ...] with its other axes as one, along which lie its pixels or points.
struct Points {
  // A copy, if the axes do not merge or x's type is wider than `widest`.
  static Points to_read(Call call, const tops_operand& x, tops_dtype widest = TOPS_FLOAT64) {
    return Points(fits(x, widest) ? x : row_major_as(call, x, type_within(x, widest)));
  }

  // Calls write(points), through a temporary in the same cases.
  template <class Write>
  static void write_to(Call call, const tops_operand& out, Write write, tops_dtype widest = TOPS_FLOAT64) {
    if (element_count(shape_of(out)) == 0) return;
    const tops_operand* to =
        fits(out, widest) ? &out : call.temporary(type_within(out, widest), shape_of(out));
    write(Points(*to));
    if (to != &out) call.run("cast", {to}, &out);
  }

  void* data;
  int64_t byte_offset;
  tops_dtype dtype;
  int64_t samples;
  int64_t channels;
  int64_t count;
  int64_t sample_stride;
  int64_t channel_stride;
  int64_t stride;

 private:
  static LoopNest axes_of(const tops_operand& x) {
    LoopNest nest({x.shape + 2, x.rank - 2});
    nest.add_operand({x.strides + 2, x.rank - 2});
    nest.merge();
    nest.pad_to(1);
    return nest;
  }

  static tops_dtype type_within(const tops_operand& x, tops_dtype widest) {
    return x.dtype == TOPS_FLOAT64 ? widest : x.dtype;
  }
  static bool fits(const tops_operand& x, tops_dtype widest) {
    return axes_of(x).rank() == 1 && type_within(x, widest) == x.dtype;
  }

  explicit Points(const tops_operand& x)
      : data(x.data),
        byte_offset(x.byte_offset),
        dtype(x.dtype),
        samples(x.shape[0]),
        channels(x.shape[1]),
        count(element_count({x.shape + 2, x.rank - 2})),
        sample_stride(x.strides[0]),
        channel_stride(x.strides[1]),
        stride(axes_of(x).stride(0, 0)) {}
};

inline void write_zeros(Call call, const tops_operand* to) {
  if (to != nullptr) call.run("cast", {constant<0>()}, to);
}

// A grid, or its gradient, with a channel for the coordinate along each of x's spatial axes, in their order.
inline View grid_as_image(const tops_operand& grid) {
  View view(grid);
  for (int axis = grid.rank - 1; axis > 1; --axis) view.transpose(axis, axis - 1);
  return view.flip(1);
}

// The float in which grid_sample and roi_align compute. It goes by the inputs alone, so that a gradient of
// another type meets the taps and the maxima that the forward pass did.
inline tops_dtype sampling_type(Call call) {
  return holding_float(call.input(0)->dtype, call.input(1)->dtype);
}

// For spatial axis n.
inline formula::GridAxis grid_axis(Call call, int n) {
  return {static_cast<int32_t>(call.input(0)->shape[n + 2]), static_cast<int32_t>(call.attr("mode").integer),
          static_cast<int32_t>(call.attr("padding").integer), call.flag("align_corners") ? 1 : 0};
}

struct RoiCall {
  explicit RoiCall(Call call)
      : rule{call.attr("spatial_scale").real, call.attr("sampling_ratio").integer,
             call.flag("aligned") ? 1 : 0},
        mode(static_cast<formula::RoiMode>(call.attr("mode").integer)),
        corners(View(*call.input(1)).slice(1, call.input(1)->shape[1] - 4, 4)),
        images(call.input(2) != nullptr ? View(*call.input(2)) : View(*call.input(1)).erase(1)),
        has_images(call.input(2) != nullptr || call.input(1)->shape[1] == 5) {
    const tops_attr& size = call.attr("size");
    for (int n = 0; n < 2; ++n) {
      bins[n] = size.list[n % size.count];
      pixels[n] = call.input(0)->shape[n + 2];
    }
  }

  formula::RoiRule rule;
  formula::RoiMode mode;
  View corners;  // [boxes, 4]
  View images;   // [boxes], if it has them; else every box is in image 0
  bool has_images;
  std::array<int64_t, 2> bins;  // along the height, and then the width
  std::array<int64_t, 2> pixels;
};

// A line is the scores of one class of one image.
struct NmsCall {
  explicit NmsCall(Call call)
      : type(working_float(call)),
        is_batched(call.input(0)->rank == 3),
        is_centred(call.flag("centred")),
        count(call.input(0)->shape[is_batched ? 1 : 0]),
        classes(is_batched ? call.input(1)->shape[1] : 1),
        lines(is_batched ? call.input(1)->shape[0] * classes : 1),
        limit(call.find_attr("limit") != nullptr ? std::min(call.attr("limit").integer, count) : count),
        iou_threshold(call.attr("iou_threshold").real),
        has_score_threshold(call.find_attr("score_threshold") != nullptr),
        score_threshold(has_score_threshold ? call.attr("score_threshold").real : 0) {}

  const tops_operand* allocate(Call call, int64_t kept) const {
    return call.allocate_output(0, is_batched ? Dims{kept, 3} : Dims{kept});
  }

  tops_dtype type;
  bool is_batched;
  bool is_centred;
  int64_t count;  // of the boxes in an image
  int64_t classes;
  int64_t lines;
  int64_t limit;
  double iou_threshold;
  bool has_score_threshold;
  double score_threshold;
};

// The classes as row-major 64-bit integers that are equal where they are, or null.
inline const tops_operand* nms_classes(Call call) {
  return call.input(2) != nullptr ? &row_major_as(call, *call.input(2), TOPS_INT64) : nullptr;
}

}  // namespace tops
