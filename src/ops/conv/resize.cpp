// resize and adaptive_average_pool, which filter one axis after another.
#include "ops/conv/geometry/resize.h"
#include "ops/common.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

void infer_resize(Call call) {
  const tops_operand& x = *call.input(0);
  const auto mode = static_cast<ResizeMode>(call.attr("mode").integer);
  if (mode != ResizeMode::kNearest && !is_float(x.dtype) &&
      (!is_integer(x.dtype) || dtype_size(x.dtype) > 4)) {
    fail(TOPS_ERROR_TYPE, "x is ", dtype_name(x.dtype), ", but mode ", call.attr("mode").string,
         " takes floats, and integers of up to 32 bits");
  }
  if (mode == ResizeMode::kNearest && call.flag("antialias"))
    fail(TOPS_ERROR_ARGUMENT, "antialias is only for the linear and cubic modes");
  if (const double a = call.attr("cubic_a").real; !(a >= -3 && a <= 0))
    fail(TOPS_ERROR_ARGUMENT, "cubic_a must be from -3 to 0, but is ", a);
  call.set_output(0, x.dtype, Resizing(call).shape);
}

void infer_pool(Call call) {
  require_float(*call.input(0), "x");
  call.set_output(0, call.input(0)->dtype, Resizing(call).shape);
}

Slot image() {
  return Slot("x", "[batch, channels, ...], or any shape if axes is given.")
      .gradient({.input_shapes = bit(0)});
}

constexpr AttrSpec kSize =
    open_attr("size", TOPS_ATTR_INTS, "The new extents: one entry, or one for each axis that is resized.");
constexpr AttrSpec kAxes =
    open_attr("axes", TOPS_ATTR_INTS, "The axes to resize. Omitted: all after the first two.");

}  // namespace

void add_resize(Catalogue& catalogue) {
  catalogue.add(
      "vision",
      {.name = "resize",
       .doc = "x at another size, as ONNX's Resize gives it. Each output element is interpolated at a "
              "coordinate in x, along each axis that changes. Past an end of x, the element at that end "
              "repeats.",
       .inputs = {image()},
       .outputs = {output(
           "Of x's type. Integers are rounded to the nearest, with ties to even, and saturate.")},
       .attrs = {kSize,
                 open_attr("scales", TOPS_ATTR_FLOATS,
                           "The factors by which the extents are multiplied and then rounded down, given as "
                           "size is. If size is given too, that sets the extents, and the scales set only "
                           "the coordinates. Omitted: each new extent over the old one."),
                 kAxes,
                 choice("mode", "nearest linear cubic",
                        "How elements are interpolated. Only nearest takes bools and 64-bit integers."),
                 choice("coordinates",
                        "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                        "tf_half_pixel_for_nn tf_crop_and_resize",
                        "Where in x output element i lies, as in ONNX's coordinate_transformation_mode. "
                        "half_pixel is (i + 0.5) / scale - 0.5, and asymmetric is i / scale. align_corners "
                        "aligns the centres of the first and last elements."),
                 choice("rounding", "round_prefer_floor round_prefer_ceil floor ceil",
                        "For nearest: how a coordinate is rounded to an element."),
                 flag("antialias",
                      "For linear and cubic: whether the kernel is widened along an axis that shrinks, so "
                      "that every element of x counts."),
                 real("cubic_a", -0.75,
                      "For cubic: the kernel's coefficient, from -3 to 0. Pillow's is -0.5."),
                 flag("exclude_outside",
                      "Whether what lies past the ends of x is left out, and the other weights are scaled to "
                      "add up to 1. If none is left, the result is 0."),
                 open_attr("roi", TOPS_ATTR_FLOATS,
                           "For tf_crop_and_resize: where the output starts along each axis, and then where "
                           "it ends. 0 is x's first element and 1 its last. Omitted: all of x."),
                 real("extrapolation", 0,
                      "For tf_crop_and_resize: the value of an output element that lies outside x."),
                 choice("aspect", "stretch not_larger not_smaller",
                        "With not_larger, all axes get the greatest one scale at which none passes its size. "
                        "With not_smaller, they get the least at which all reach it. Extents are then "
                        "rounded to the nearest.")},
       .bounds = {24, 24},
       .accuracy = "Measured at the sum of the magnitudes of the terms, each with the greatest weight of its "
                   "window. Coordinates are exact where size gives them, and otherwise are computed in "
                   "float64. In float64 the bound grows in proportion past windows of 64 elements along an "
                   "axis. The forward pass of nearest is exact.",
       .infer = entry<infer_resize>,
       .layouts = kImageLayouts});
  catalogue.add("vision",
                {.name = "adaptive_average_pool",
                 .doc = "The means of windows that cover x, and are as many as size says. Along an axis of n "
                        "elements and m windows, window i runs from floor(i n / m) to before ceil((i + 1) n "
                        "/ m). This is also the mode area of PyTorch's interpolate.",
                 .inputs = {image()},
                 .outputs = {output("Of x's type.")},
                 .attrs = {required(kSize), kAxes},
                 .bounds = {24, 24},
                 .accuracy = kAtTerms,
                 .infer = entry<infer_pool>,
                 .layouts = kImageLayouts});
}

}  // namespace tops::ops
