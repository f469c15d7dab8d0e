// The Fourier transforms and the Hadamard transform. Only kernels run them.
#include <cfloat>
#include <cmath>

#include "ops/common.h"
#include "ops/fourier/geometry/fourier.h"
#include "ops/schema.h"

namespace tops::ops {
namespace {

template <TransformOp Which> void infer_fourier(Call call) {
  const tops_operand& x = *call.input(0);
  if (is_scalar(x)) fail(TOPS_ERROR_SLOTS, "x must be a tensor, not a scalar");
  if (Which == TransformOp::Rfft && is_complex(x.dtype))
    fail(TOPS_ERROR_TYPE, "x is ", dtype_name(x.dtype), " but must be real; fft takes complex numbers");
  const tops_dtype dtype = Which == TransformOp::Irfft ? compute_float(x.dtype) : complex_type(x.dtype);
  call.set_output(0, dtype, transformed_shape(call, Which));
}

void infer_hadamard(Call call) {
  const tops_attr* axes = call.find_attr("axes");
  if (axes != nullptr && axes->count == 0) fail(TOPS_ERROR_ARGUMENT, "axes must name at least one axis");
  if (const double scale = call.attr("scale").real; !(std::abs(scale) <= FLT_MAX))
    fail(TOPS_ERROR_ARGUMENT, "scale is ", scale, ", but must be finite as a float32");
  call.set_output(0, float_type(call), transformed_shape(call, TransformOp::Hadamard));
}

constexpr const char* kAtLogTerms =
    "Measured at the sum of the magnitudes of the terms, times 1 + log2 n, where n is the product of the "
    "transform's lengths.";

template <TransformOp Which> Op fourier(const char* name, const char* doc, const char* sizes) {
  return {
      .name = name,
      .doc = doc,
      .inputs = {Slot("x").gradient({.input_shapes = bit(0)})},
      .outputs = {output(Which == TransformOp::Irfft
                             ? "float64 if x is float64 or complex128, and otherwise float32."
                             : "complex128 if x is float64 or complex128, and otherwise complex64.")},
      .attrs = {open_attr(
                    "axes", TOPS_ATTR_INTS,
                    "The axes to transform. Omitted: the last axis, or as many of the last axes as sizes "
                    "has entries."),
                open_attr("sizes", TOPS_ATTR_INTS, sizes),
                choice(
                    "norm", "backward ortho forward",
                    "Which transforms are divided by n: with backward the inverse ones, and with forward the "
                    "forward ones. With ortho, both are divided by the square root of n.")},
      .flags = TOPS_OP_TAKES_COMPLEX,
      .bounds = {4, 4},
      .accuracy = kAtLogTerms,
      .infer = entry<infer_fourier<Which>>};
}

}  // namespace

void add_fourier_transforms(Catalogue& catalogue) {
  constexpr const char* kSizes =
      "The transform's length n along each of the axes. x is cut to it, or padded with zeros at its end. "
      "Omitted, or -1: x's extent.";
  catalogue.add("fourier", fourier<TransformOp::Fft>(
                               "fft",
                               "The discrete Fourier transform along each of the axes: out[k] is the "
                               "sum of x[j] exp(-2 pi i j k / n). The length n may be any from 1 up.",
                               kSizes));
  catalogue.add("fourier",
                fourier<TransformOp::Ifft>("ifft",
                                           "The inverse of fft: out[j] is the sum of x[k] exp(2 pi i "
                                           "j k / n), divided by n unless norm says otherwise.",
                                           kSizes));
  catalogue.add("fourier",
                fourier<TransformOp::Rfft>(
                    "rfft",
                    "The fft of a real x, with only the first n / 2 + 1 bins along the last of the "
                    "axes. The others are their conjugates.",
                    kSizes));
  catalogue.add(
      "fourier",
      fourier<TransformOp::Irfft>(
          "irfft",
          "The inverse of rfft. Along the last of the axes, which is transformed last, the imaginary "
          "parts of the bin 0 and of an even length's bin n / 2 are ignored.",
          "The result's extent n along each of the axes. x is cut or padded with zeros to n elements, "
          "or to n / 2 + 1 along the last of the axes. Omitted, or -1: x's extent m, or 2 (m - 1) "
          "along the last of the axes."));
  catalogue.add(
      "fourier",
      {.name = "hadamard",
       .doc =
           "The Walsh-Hadamard transform along each of the axes, whose extents must be powers of two. out[k] "
           "is the sum of x[j], negated where j and k have an odd number of set bits in common, times scale.",
       .inputs = {Slot("x").gradient({.input_shapes = bit(0)})},
       .outputs = {output("Of x's type if that is a float, and otherwise float32.")},
       .attrs = {open_attr("axes", TOPS_ATTR_INTS, "The axes to transform. Omitted: the last."),
                 real("scale", 1, "With 1 over the square root of n, the transform is its own inverse.")},
       .bounds = {2, 2},
       .accuracy = kAtLogTerms,
       .infer = entry<infer_hadamard>});
}

}  // namespace tops::ops
