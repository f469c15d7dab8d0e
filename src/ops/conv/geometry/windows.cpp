#include "ops/conv/geometry/windows.h"

#include "base/checked.h"

namespace tops {
namespace {

constexpr const char* kExtent = "the padded image's extent";

// The choices of `auto_pad`, in order.
enum AutoPad { kAsGiven, kSame, kSameLower };

}  // namespace

Dims per_axis(Call call, const char* name, int rank, int64_t min_value, int sides) {
  const tops_attr* attr = call.find_attr(name);
  if (attr == nullptr) return Dims::filled(sides * rank, min_value);
  if (attr->count != 1 && attr->count != rank && attr->count != int64_t{sides} * rank) {
    fail(TOPS_ERROR_ARGUMENT, name, " has ", attr->count, " entries, but must have one, or one",
         sides == 2 ? " or two" : "", " for each of the ", rank, " axes after the channels");
  }
  Dims values;
  for (int n = 0; n < sides * rank; ++n) {
    values.push_back(attr->list[n % attr->count]);
    if (values.back() < min_value)
      fail(TOPS_ERROR_ARGUMENT, name, " must be ", min_value, " or more, but has ", values.back());
  }
  return values;
}

Windows::Windows(Call call, const Dims& its_kernel)
    : kernel(its_kernel),
      stride(per_axis(call, "stride", rank(), 1)),
      dilation(per_axis(call, "dilation", rank(), 1)) {
  if (element_count(kernel) == 0) fail(TOPS_ERROR_SHAPE, "the kernel, of shape ", kernel, ", is empty");
  const Dims padding = per_axis(call, "padding", rank(), 0, 2);
  before = {padding.data(), rank()};
  after = {padding.data() + rank(), rank()};
}

Windows Windows::over(Call call, const Dims& kernel, const Dims& image) {
  Windows w(call, kernel);
  if (const tops_attr* rule = call.find_attr("auto_pad"); rule != nullptr && rule->integer != kAsGiven) {
    if (call.find_attr("padding") != nullptr)
      fail(TOPS_ERROR_ARGUMENT, "padding cannot be given when auto_pad is ", rule->string);
    for (int axis = 0; axis < w.rank(); ++axis) {
      // From the start of the last window to the end of the image.
      const int64_t last = (image[axis] - 1) % w.stride[axis] + 1;
      const int64_t total = image[axis] == 0 ? 0 : std::max<int64_t>(w.span(axis) - last, 0);
      w.before[axis] = rule->integer == kSame ? total / 2 : total - total / 2;
      w.after[axis] = total - w.before[axis];
    }
  }
  w.slide_over(image, false);
  return w;
}

Windows Windows::of_conv(Call call, bool transposed) {
  const tops_operand& x = *call.input(0);
  const Dims kernel = spatial(*call.input(1));
  return (transposed ? of_transposed : over)(call, kernel, {x.shape + x.rank - kernel.rank(), kernel.rank()});
}

Windows Windows::pooling(Call call, const Dims& image) {
  Windows w(call, per_axis(call, "kernel", image.rank(), 1));
  if (call.find_attr("stride") == nullptr) w.stride = w.kernel;
  w.slide_over(image, call.flag("ceil_mode"));
  return w;
}

void Windows::slide_over(const Dims& its_image, bool may_overhang) {
  image = its_image;
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t extent = checked_add(image[axis], checked_add(before[axis], after[axis], kExtent), kExtent);
    const int64_t spare = checked_add(extent - span(axis), may_overhang ? stride[axis] - 1 : 0, kExtent);
    if (spare < 0) {
      fail(TOPS_ERROR_SHAPE, "the kernel spans ", span(axis), " elements of axis ", axis + 2,
           ", but x has only ", extent, " with its padding");
    }
    const int64_t last = spare / stride[axis];
    const bool starts_past = may_overhang && last > 0 && last * stride[axis] >= before[axis] + image[axis];
    positions.push_back(starts_past ? last : last + 1);
  }
}

Windows Windows::of_transposed(Call call, const Dims& kernel, const Dims& positions) {
  Windows w(call, kernel);
  w.positions = positions;
  const Dims more = per_axis(call, "output_padding", w.rank(), 0);
  for (int axis = 0; axis < w.rank(); ++axis) {
    if (positions[axis] == 0) fail(TOPS_ERROR_SHAPE, "x has no element along axis ", axis + 2);
    const int64_t extent = checked_add(w.reach(axis), more[axis], kExtent);
    const int64_t padding = checked_add(w.before[axis], w.after[axis], kExtent);
    if (extent < padding)
      fail(TOPS_ERROR_SHAPE, "padding cuts ", padding, " elements from axis ", axis + 2, ", which has ",
           extent);
    w.image.push_back(extent - padding);
  }
  return w;
}

int64_t Windows::span(int axis) const {
  return checked_add(checked_mul(kernel[axis] - 1, dilation[axis], kExtent), 1, kExtent);
}

int64_t Windows::reach(int axis) const {
  return checked_add(checked_mul(positions[axis] - 1, stride[axis], kExtent), span(axis), kExtent);
}

int64_t Windows::kernel_elements_before(int axis, int64_t position, int64_t coordinate) const {
  const int64_t distance = coordinate + before[axis] - position * stride[axis];
  return std::min(ceil_div(std::max<int64_t>(distance, 0), dilation[axis]), kernel[axis]);
}

Windows::Inside Windows::inside(int axis, int64_t position) const {
  const int64_t skipped = kernel_elements_before(axis, position, 0);
  return {position * stride[axis] - before[axis] + skipped * dilation[axis],
          kernel_elements_before(axis, position, image[axis]) - skipped};
}

Dims Windows::padded() const {
  Dims extents;
  for (int axis = 0; axis < rank(); ++axis)
    extents.push_back(std::max(before[axis] + image[axis], reach(axis)));
  return extents;
}

View Windows::image_in(View padded) const {
  for (int axis = 0; axis < rank(); ++axis) padded.slice(axis + 2, before[axis], image[axis]);
  return padded;
}

View Windows::unfolded(View padded) const {
  for (int axis = 0; axis < rank(); ++axis) {
    const int at = 2 * axis + 2;
    const int64_t step = padded.strides[at];
    padded.shape[at] = positions[axis];
    // A stride or dilation that is never applied may be large enough to overflow.
    padded.strides[at] = positions[axis] == 1 ? 0 : step * stride[axis];
    padded.insert(axis + 1, kernel[axis]).strides[axis + 1] = kernel[axis] == 1 ? 0 : step * dilation[axis];
  }
  return padded;
}

}  // namespace tops
