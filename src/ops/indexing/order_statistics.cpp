// unique and quantile, which are defined by the sorted elements.
#include <bit>

#include "ops/common.h"
#include "ops/indexing/geometry/quantile.h"
#include "ops/ops.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_unique(Call call) {
  const tops_operand& x = *call.input(0);
  Dims values = {-1};
  Dims inverse = shape_of(x);
  if (call.find_attr("axis") != nullptr) {
    values = shape_of(x);
    values[axis_of(call)] = -1;
    inverse = {x.shape[axis_of(call)]};
  }
  call.set_output(0, x.dtype, values);
  call.set_output(1, TOPS_INT64, {-1});
  call.set_output(2, TOPS_INT64, inverse);
  call.set_output(3, TOPS_INT64, {-1});
}

void infer_quantile(Call call) {
  const Dims all = shape_of(*call.input(0));
  const tops_operand& q = *call.input(1);
  if (q.rank > 1) fail(TOPS_ERROR_SHAPE, "q must have one axis at most, but has shape ", shape_of(q));
  if (is_scalar(q)) check_quantile(std::bit_cast<double>(convert_scalar(q, TOPS_FLOAT64)));
  const AxisSet axes = reduced_axes(call);
  if (element_count(pick(all, axes)) == 0)
    fail(TOPS_ERROR_SHAPE, "x has shape ", all, ", so the axes ", list_of(axes), " have no element to rank");
  Dims shape = reduced_shape(all, axes, call.flag("keepdims"));
  if (q.rank == 1) shape.insert(0, q.shape[0]);
  call.set_output(0, float_type(call), shape);
}

}  // namespace

void add_order_statistics(Catalogue& catalogue) {
  catalogue.add(
      "sorting",
      {.name = "unique",
       .doc =
           "The distinct elements of x, in the order of sort. -0 equals +0, and each value is the first of "
           "its kind in x. Only the outputs that are asked for are computed. For a gradient, take x at the "
           "indices.",
       .inputs = {Slot("x")},
       .outputs = {Slot("values", "[count], or with an axis x's shape with count along it."),
                   Slot("indices", "[count] int64: where each value first occurs.").optional(),
                   Slot("inverse_indices",
                        "int64, of x's shape, or with an axis as long as that: which value each element is.")
                       .optional(),
                   Slot("counts", "[count] int64: how often each value occurs.").optional()},
       .attrs = {open_attr(
                     "axis", TOPS_ATTR_INT,
                     "The axis whose slices are compared whole. They are ordered by their first elements "
                     "that differ. Omitted: x is flattened in row-major order."),
                 flag("sorted",
                      "Whether the values are sorted. Otherwise they are in the order in which they "
                      "first occur.",
                      true),
                 flag("consecutive",
                      "Whether only equal neighbours are merged, and nothing is sorted: "
                      "[1, 1, 2, 1] gives [1, 2, 1]."),
                 flag("equal_nan",
                      "Whether all NaNs are one value, as in NumPy's unique. Otherwise each is a "
                      "value of its own, as in the Array API.")},
       .flags = TOPS_OP_DYNAMIC_SHAPE,
       .infer = entry<infer_unique>});
  constexpr Needs kEverything = {.inputs = bit(0) | bit(1), .outputs = bit(0)};
  catalogue.add(
      "sorting",
      {.name = "quantile",
       .doc =
           "The number at position q * (n - 1) among the n sorted elements over axes. That product is "
           "rounded to float64. A q of 0.5 gives the median. If an element is NaN, so is the result. Equal "
           "elements keep their order, which decides those that get the gradient. As in PyTorch, the "
           "gradient of q is 0 where the position is a whole number.",
       .inputs = {Slot("x").gradient(kEverything),
                  Slot("q",
                       "From 0 to 1: a scalar, or a tensor with one axis at most, which becomes the "
                       "result's first. Any other number is an error, but in a tensor on a GPU it gives NaN.")
                      .gradient(kEverything)},
       .outputs = {output()},
       .attrs = {kAllAxes, kKeepdims,
                 choice(
                     "method", "linear lower higher nearest midpoint",
                     "What a position between two elements gives, as in NumPy: a linear interpolation, the "
                     "lower element, the higher, the nearer (in a tie, that at the even position), or their "
                     "mean."),
                 kFloatType},
       .bounds = {4, 4},
       .accuracy =
           "Measured at the greater magnitude of the two elements, and x's gradient at the sum of the "
           "magnitudes of the result's gradients that reach an element. The gradient of q has the error "
           "of `sum` on top.",
       .infer = entry<infer_quantile>});
}

}  // namespace tops::ops
