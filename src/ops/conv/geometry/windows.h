// The sliding windows of a convolution or a pooling, over the spatial axes: those after [batch, channels].
#pragma once

#include "base/call.h"

namespace tops {

inline Dims spatial(const tops_operand& x) { return {x.shape + 2, x.rank - 2}; }

inline Dims prefixed(int64_t first, int64_t second, Dims rest) {
  rest.insert(0, second);
  rest.insert(0, first);
  return rest;
}

// A vector as it broadcasts to [batch, channels, ...] of that rank.
inline View along_channels(const tops_operand& x, int rank) {
  View view(x);
  while (view.shape.rank() < rank - 1) view.insert(1);
  return view;
}

inline void require_image(const tops_operand& x) {
  if (x.rank < 3 || x.rank > 5)
    fail(TOPS_ERROR_SHAPE, "x has shape ", shape_of(x),
         ", but must have 1 to 3 axes after [batch, channels]");
}

// A list attribute with one entry or `rank`, each at least `min_value`, which is also the default. With
// `sides` of 2, it may also have an entry for the start of each axis and then one for each end.
Dims per_axis(Call call, const char* name, int rank, int64_t min_value, int sides = 1);

// Every list has an entry for each spatial axis.
struct Windows {
  // These read the call's stride, dilation and padding, and fail if they do not fit.
  static Windows over(Call call, const Dims& kernel, const Dims& image);
  // The image is the smallest that has so many output positions, lengthened by output_padding.
  static Windows of_transposed(Call call, const Dims& kernel, const Dims& positions);
  // One or the other, for a call of conv or of conv_transpose.
  static Windows of_conv(Call call, bool transposed);

  // Reads kernel and ceil_mode too, and the stride is by default the kernel.
  static Windows pooling(Call call, const Dims& image);

  int rank() const { return kernel.rank(); }
  // From the first element of a window to past its last.
  int64_t span(int axis) const;
  // The span of all the windows.
  int64_t reach(int axis) const;
  // How many elements of a window come before that coordinate of the image.
  int64_t kernel_elements_before(int axis, int64_t position, int64_t coordinate) const;
  // The elements of a window that are not padding.
  struct Inside {
    int64_t first_pixel;
    int64_t kernel_elements;
  };
  Inside inside(int axis, int64_t position) const;
  // The image with as much padding as windows touch.
  Dims padded() const;

  // These two take [channels, batch, padded...]. The second gives [channels, kernel..., batch, positions...].
  View image_in(View padded) const;
  View unfolded(View padded) const;

  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims before;     // padding at the start
  Dims after;      // padding at the end
  Dims image;      // extents without padding
  Dims positions;  // how many windows there are

 private:
  Windows(Call call, const Dims& its_kernel);

  void slide_over(const Dims& its_image, bool may_overhang);
};

}  // namespace tops
